package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

func newRenderCommand(c *connection) *cobra.Command {
	var input files
	var output format
	var kubeVersion string
	var showSecrets, noCharts bool
	cmd := &cobra.Command{
		Use:   "render -f PATH...",
		Short: "Print the objects that the manifests would install",
		Long: `Render prints the plain objects and what every add-on installs, in the order of installation.
It needs no cluster: charts see only built-in kinds and the folder's own CRDs, and lookup finds nothing.
It follows Kustomizations and layers to their leaves. After an error it prints the rest and exits with 1;
that output is marked, and apply and plan refuse it.`,
		Example: `  keelson render -f addons/
  keelson render -f addons/ --kube-version 1.34 -o json
  keelson render -f clusters/staging --no-charts`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s := newLocalSession(cmd, input.settings)
			options, err := input.options(cmd, c, s)
			if err != nil {
				return err
			}
			options.KubeVersion, options.NoCharts, options.Offline = kubeVersion, noCharts, noCharts
			folder, invalid := s.Check(cmd.Context(), options)
			if folder == nil {
				return invalid
			}
			items, show := []*unstructured.Unstructured{}, unmasked
			if !showSecrets {
				show = folder.Masker(cmd.Context())
			}
			objects := folder.Installed
			if noCharts {
				objects = folder.Declared
			}
			for _, o := range objects() {
				items = append(items, show(o))
			}
			return errors.Join(output.printObjects(cmd.OutOrStdout(), items, invalid != nil), invalid)
		},
	}
	input.registerChecks(cmd)
	output.register(cmd)
	registerKubeVersion(cmd, &kubeVersion)
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "print the data of Secrets, credentials, and the fields that depend on them")
	cmd.Flags().BoolVar(&noCharts, "no-charts", false, "print the add-ons' own objects, and no chart's; needs no network")
	return cmd
}

func unmasked(o *object.Object) *unstructured.Unstructured {
	u := o.ToUnstructured()
	secret.Unmark(u)
	return u
}

type objectList struct {
	APIVersion string                       `json:"apiVersion"`
	Kind       string                       `json:"kind"`
	Incomplete bool                         `json:"incomplete,omitempty"`
	Items      []*unstructured.Unstructured `json:"items"`
}

// printObjects prints a YAML stream, or in JSON a List.
func (f format) printObjects(w io.Writer, items []*unstructured.Unstructured, partial bool) error {
	if f == "json" {
		return f.print(w, objectList{APIVersion: "v1", Kind: "List", Incomplete: partial, Items: items}, nil)
	}
	buffered := bufio.NewWriter(w)
	if partial {
		fmt.Fprintln(buffered, manifest.PartialComment)
	}
	for _, item := range items {
		data, err := yaml.Marshal(item.Object)
		if err != nil {
			return fmt.Errorf("%s: %w", object.RefOf(item), err)
		}
		fmt.Fprintf(buffered, "---\n%s", data)
	}
	return buffered.Flush()
}
