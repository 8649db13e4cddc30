package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/keelson-dev/keelson/internal/flux"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/substitute"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// files holds the flags that choose manifests.
type files struct {
	paths []string
	// name is the value of --name, for the commands that have it.
	name               string
	strict, noCheckout bool
	sources, only      []string
	vars, varFiles     []string
	settings           workflow.Settings
}

func (f *files) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&f.paths, "filename", "f", nil, "manifest file or folder, or - for stdin (repeatable)")
}

// registerChecks adds the flags of a command that checks manifests and follows their sources.
func (f *files) registerChecks(cmd *cobra.Command) {
	f.registerFolder(cmd)
	cmd.Flags().BoolVar(&f.noCheckout, "no-checkout", false, "use this Git checkout as a source only with --source")
	cmd.Flags().StringArrayVar(&f.vars, "var", nil, "NAME=VALUE for ${NAME} in the manifests; without a cluster, also for cluster-defined variables (repeatable)")
	cmd.Flags().StringArrayVar(&f.varFiles, "var-file", nil, "`file` of NAME=VALUE lines or a YAML map; --var overrides it (repeatable)")
	cmd.Flags().StringSliceVar(&f.only, "only", nil, "limit to the add-on [Kind/][namespace/]NAME and its inputs, without pruning (repeatable)")
	f.settings.RegisterKustomizationFlags(cmd.Flags())
}

func (f *files) registerFolder(cmd *cobra.Command) {
	f.register(cmd)
	cmd.Flags().BoolVar(&f.strict, "strict", false, "fail on unknown fields and files that look broken")
	cmd.Flags().StringArrayVar(&f.sources, "source", nil,
		fmt.Sprintf("NAME=DIR: use a local folder for that %s (repeatable)", flux.ServedSourceKinds().Where(flux.SourceKind.TakesFolder)))
	// A shell expands `-f *.yaml` to one flag and many arguments.
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(f.paths) == 0 {
			return fmt.Errorf("name the manifests with -f; see '%s --help'", cmd.CommandPath())
		}
		f.paths = append(f.paths, args...)
		return nil
	}
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// setName is --name, or else the first path's base name made safe for an object's name.
func (f *files) setName() (string, error) {
	if f.name != "" {
		if problems := validation.IsDNS1123Subdomain(f.name); len(problems) > 0 {
			return "", fmt.Errorf("--name %q: %s", f.name, problems[0])
		}
		return f.name, nil
	}
	if len(f.paths) == 0 {
		return "", nil
	}
	if f.paths[0] == "-" {
		return "stdin", nil
	}
	path, err := filepath.Abs(f.paths[0])
	base := filepath.Base(path)
	if info, statErr := os.Stat(path); statErr == nil && !info.IsDir() {
		base = strings.TrimSuffix(base, filepath.Ext(base))
	}
	name := notInName.ReplaceAllString(strings.ToLower(base), "-")
	if name = strings.Trim(name[:min(len(name), validation.DNS1123LabelMaxLength)], "-"); name == "" {
		name = "addons"
	}
	return name, err
}

func (f *files) explicit(c *connection) workflow.Explicit {
	return workflow.Explicit{Name: f.name != "", Namespace: c.namespace != ""}
}

func (f *files) options(cmd *cobra.Command, c *connection, s *workflow.Session) (preflight.Options, error) {
	name, err := f.setName()
	if err != nil {
		return preflight.Options{}, err
	}
	only, err := object.ParsePatterns(strings.Join(f.only, ","))
	if err == nil && len(only) == 0 && cmd.Flags().Changed("only") { // An empty shell variable must not mean everything.
		err = errors.New("it names no add-on")
	}
	if err != nil {
		return preflight.Options{}, fmt.Errorf("--only: %w", err)
	}
	local, err := standIns(f.sources)
	return preflight.Options{
		Paths: f.paths, Stdin: cmd.InOrStdin(), Namespace: c.defaultNamespace(s.Cluster != nil), Set: name, Strict: f.strict,
		Frontends: s.Frontends, Helm: s.Helm, Cluster: s.Cluster, StandIns: local, NoCheckout: f.noCheckout,
		Variables: substitute.NewGiven(f.varFiles, f.vars), Only: only,
	}, err
}
