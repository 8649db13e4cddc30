package sandbox

import (
	"context"
	"fmt"
	"io"
)

// Program returns the path of one of the sandbox's programs, such as kube-apiserver, for a test that
// lays out a control plane of its own. It provisions them if need be.
func Program(ctx context.Context, name string) (string, error) {
	found, err := provision(ctx, "", io.Discard)
	if err == nil && found.paths[name] == "" {
		err = fmt.Errorf("the sandbox has no program %s", name)
	}
	return found.paths[name], err
}
