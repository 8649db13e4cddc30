package sandbox

import (
	"path/filepath"
	"slices"
	"strings"
)

// CommandLine returns how one of the cluster's programs was started, its path first, or nil. With it a
// test can run another instance, such as a second API server on the same etcd.
func (c *Cluster) CommandLine(program string) []string {
	for _, p := range c.processes {
		if strings.TrimSuffix(filepath.Base(p.cmd.Path), ".exe") == program {
			return slices.Clone(p.cmd.Args)
		}
	}
	return nil
}
