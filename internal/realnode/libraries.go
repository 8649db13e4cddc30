//go:build linux

package realnode

import (
	"debug/elf"
	"io"
	"os/exec"
	"strings"
)

// libraries lists the loader that a program names, and the libraries which that finds for it.
func libraries(program string) ([]string, error) {
	file, err := elf.Open(program)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_INTERP {
			continue
		}
		name, err := io.ReadAll(segment.Open())
		if err != nil {
			return nil, err
		}
		paths := []string{strings.TrimRight(string(name), "\x00")}
		listing, err := output(exec.Command("ldd", program))
		for line := range strings.Lines(listing) {
			if fields := strings.Fields(line); len(fields) > 2 && fields[1] == "=>" {
				paths = append(paths, fields[2])
			}
		}
		return paths, err
	}
	return nil, nil
}
