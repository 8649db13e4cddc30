package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/keelson-dev/keelson/internal/lazy"
)

const (
	// oldestMinor is the first version with ValidatingAdmissionPolicy, and the oldest that the sandbox has been run with.
	oldestMinor = "1.30"

	// failureFile, in a supplier's folder, keeps a version that could not be had from being looked up at every start.
	failureFile = "failed"
	retryAfter  = 24 * time.Hour
)

// kubeVersionPattern allows a distribution's suffix, as in v1.33.4+k3s1.
var kubeVersionPattern = lazy.Regexp(`^v?([1-9]\d{0,3}\.(?:0|[1-9]\d{0,3}))(?:\.\d+)?(?:[-+][\w.+-]+)?$`)

// minorOf returns the minor version, such as 1.33, of a Kubernetes version. That of an empty text is empty.
func minorOf(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	match := kubeVersionPattern().FindStringSubmatch(text)
	if match == nil {
		return "", fmt.Errorf("%q is not a Kubernetes version; write one like 1.33 or v1.33.4", text)
	}
	return match[1], nil
}

// suppliersOf lists the suppliers that may have a minor version's control plane.
func suppliersOf(minor string) ([]supplier, error) {
	if version.MustParseGeneric(minor).LessThan(version.MustParseGeneric(oldestMinor)) {
		return nil, errors.New("the sandbox needs " + oldestMinor + " or newer")
	}
	if minor == builtMajor+"."+builtMinor {
		return []supplier{condaForge{minor}, kubernetesModule()}, nil
	}
	return []supplier{condaForge{minor}}, nil
}

// provideVersion is like provide, for suppliers that may not have the programs. Its error is a short reason for the
// user, and a supplier that fails is not asked again until retryAfter has passed.
func (c cache) provideVersion(ctx context.Context, found programs, names []string, suppliers []supplier) error {
	if _, cached := c.lookup(names, suppliers); cached {
		return c.provide(ctx, found, names, suppliers...)
	}
	var reason error
	for _, s := range suppliers {
		if _, err := exec.LookPath(s.command()); err != nil {
			reason = fmt.Errorf("it needs %s on PATH", s.command())
			continue
		}
		record := filepath.Join(c.root, s.folder(), failureFile)
		reason = fmt.Errorf("%s could not supply it; see %s", s.command(), record)
		if info, err := os.Stat(record); err == nil && time.Since(info.ModTime()) < retryAfter {
			continue
		}
		err := c.provide(ctx, found, names, s)
		if err == nil || ctx.Err() != nil {
			return err
		}
		// Without the record, the next start only asks again.
		_ = os.WriteFile(record, fmt.Appendf(nil, "%v\n\nDelete this file to try again before a day has passed.\n", err), 0o644)
	}
	return reason
}

// substitution is the line that says which version runs in place of the wanted one. It is empty if none does.
func substitution(wanted, running string, reason error) string {
	if minor, _ := minorOf(running); wanted == "" || minor == wanted { // An unreadable version differs from any.
		return ""
	}
	if reason == nil {
		reason = errors.New("KUBEBUILDER_ASSETS comes first")
	}
	return fmt.Sprintf("Using Kubernetes %s in place of %s: %v\n", running, wanted, reason)
}
