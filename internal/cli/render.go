package cli

import (
	"bufio"
	"cmp"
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
	var kubeVersion, to string
	var showSecrets, noCharts bool
	cmd := &cobra.Command{
		Use:   "render -f PATH...",
		Short: "Print the objects that the manifests would install",
		Long: `Render prints every object that would be installed, in order. It needs no cluster: charts see only
built-in kinds and the folder's CRDs, and lookup finds nothing. After an error it prints the rest
and exits with 1.`,
		Example: `  keelson render -f addons/
  keelson render -f addons/ --kube-version 1.34 -o json
  keelson render -f addons/ --to rendered/
  keelson render -f clusters/staging --no-charts`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s := newLocalSession(cmd, input.settings)
			options, err := input.options(cmd, c, s)
			if err != nil {
				return err
			}
			dir := renderDir{path: to, format: output, private: showSecrets}
			if to != "" {
				if err := dir.checkOutside(options.Paths); err != nil {
					return err
				}
			}
			options.KubeVersion, options.NoCharts, options.Offline = kubeVersion, noCharts, noCharts
			folder, failure := s.Check(cmd.Context(), options)
			if folder == nil {
				return failure
			}
			show, objects := unmasked, folder.Declared
			if !showSecrets {
				show = folder.Masker(cmd.Context())
			}
			if !noCharts {
				objects, failure = folder.Installed, errors.Join(unrenderedError(folder.Unrendered(), "rendered"), failure)
			}
			if to == "" {
				return errors.Join(output.printList(cmd.OutOrStdout(), newObjectList(objects(), show, failure != nil)), failure)
			}
			if failure != nil && len(folder.Items) == 0 {
				return failure
			}
			dir.partial = failure != nil || len(options.Only) > 0
			files, err := dir.encode(options.Set, folder.ByAddon(objects()), show, failure != nil)
			if err = cmp.Or(err, dir.checkUnread(folder.FilesRead())); err == nil {
				err = dir.write(files)
			}
			return errors.Join(err, failure)
		},
	}
	input.registerChecks(cmd)
	output.register(cmd)
	registerKubeVersion(cmd, &kubeVersion)
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "print the data of Secrets, credentials, and the fields that depend on them")
	cmd.Flags().BoolVar(&noCharts, "no-charts", false, "do not render charts; needs no network")
	cmd.Flags().StringVar(&to, "to", "", "write one file per add-on to this folder, replacing an earlier render")
	return cmd
}

func unmasked(o *object.Object) *unstructured.Unstructured {
	u := o.ToUnstructured()
	secret.Unmark(u)
	return u
}

type objectList struct {
	// File comes first, since it is the fileHeader of a JSON file.
	File       string                       `json:"keelsonRenderFile,omitempty"`
	APIVersion string                       `json:"apiVersion"`
	Kind       string                       `json:"kind"`
	Incomplete bool                         `json:"incomplete,omitempty"`
	Items      []*unstructured.Unstructured `json:"items"`
}

func newObjectList(objects []*object.Object, show func(*object.Object) *unstructured.Unstructured, partial bool) objectList {
	list := objectList{APIVersion: "v1", Kind: "List", Incomplete: partial, Items: []*unstructured.Unstructured{}}
	for _, o := range objects {
		list.Items = append(list.Items, show(o))
	}
	return list
}

// printObjects prints a YAML stream, or in JSON a List.
func (f format) printObjects(w io.Writer, items []*unstructured.Unstructured) error {
	return f.printList(w, objectList{APIVersion: "v1", Kind: "List", Items: items})
}

func (f format) printList(w io.Writer, list objectList) error {
	if f == "json" {
		return f.print(w, list, nil)
	}
	buffered := bufio.NewWriter(w)
	if list.Incomplete {
		fmt.Fprintln(buffered, manifest.PartialComment)
	}
	for _, item := range list.Items {
		data, err := yaml.Marshal(item.Object)
		if err != nil {
			return fmt.Errorf("%s: %w", object.RefOf(item), err)
		}
		fmt.Fprintf(buffered, "---\n%s", data)
	}
	return buffered.Flush()
}
