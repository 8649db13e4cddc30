package sandbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// defaultMinor is the version that is taken from conda-forge unless another is asked for.
const defaultMinor = "1.34"

// condaForge supplies prebuilt programs in seconds. They need nothing else from their conda environment.
type condaForge struct{ minor string }

func (c condaForge) folder() string { return "conda-forge-" + c.minor }
func (condaForge) command() string  { return "micromamba" }

func (c condaForge) supply(ctx context.Context, scratch string, names []string, progress io.Writer) error {
	fmt.Fprintf(progress, "Installing %s for Kubernetes %s from conda-forge, once.\n", strings.Join(names, ", "), c.minor)
	prefix := filepath.Join(scratch, "env")
	args := []string{"create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
	for _, name := range names {
		args = append(args, c.packageOf(name))
	}
	var output strings.Builder
	cmd := exec.Command(c.command(), args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := runProcess(ctx, cmd); err != nil {
		return fmt.Errorf("micromamba: %w%s", err, lastLines(output.String()))
	}
	return os.Rename(filepath.Join(prefix, "bin"), filepath.Join(scratch, "bin"))
}

func (c condaForge) packageOf(program string) string {
	switch program {
	case etcd:
		return "etcd"
	case kubectl:
		return "kubernetes-client=" + c.minor
	default:
		return "kubernetes-server=" + c.minor
	}
}
