package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/helmimport"
	"github.com/keelson-dev/keelson/internal/workflow"
)

var secretsModes = []string{string(helmimport.SecretsEncrypted), string(helmimport.SecretsInCluster), string(helmimport.SecretsInClear)}

// importResult is the result of import in -o json and yaml.
type importResult struct {
	Releases []helmimport.Result `json:"releases"`
}

func newImportCommand(c *connection) *cobra.Command {
	var request helmimport.Request
	var secrets string
	var output format
	cmd := &cobra.Command{
		Use:   "import --to DIR [RELEASE...]",
		Short: "Write a folder of HelmCharts from the Helm releases in a cluster",
		Long: `Import writes a HelmChart and a values file for each release that helm or helmfile installed, in all
namespaces or in that of -n. Applying the folder adopts them with no new revision. Each chart is found by its
name, version and content, under --repo or in your helm repositories. Values that look secret go into a Secret.
Import overwrites no file, and changes the cluster only with --secrets=cluster.`,
		Example: `  keelson import --to addons
  keelson import --to addons -n monitoring grafana --repo oci://registry.example.com/charts`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, names []string) error {
			if request.Dir == "" {
				return errors.New("name the folder to write with --to DIR")
			} else if !slices.Contains(secretsModes, secrets) {
				return errors.New("--secrets must be " + either(secretsModes))
			}
			config, err := c.config()
			if err != nil {
				return err
			}
			if request.Cluster, err = cluster.Connect(cmd.Context(), config); err != nil {
				return err
			}
			request.Helm = newSession(cmd, workflow.Settings{}).Helm
			request.Namespace, request.Names, request.Secrets = c.namespace, names, helmimport.SecretsMode(secrets)
			results, err := helmimport.Run(cmd.Context(), request)
			if err != nil {
				return err
			}
			if err := output.print(cmd.OutOrStdout(), importResult{results}, func(w io.Writer) { printImports(w, results) }); err != nil {
				return err
			}
			return explainImports(newConsole(cmd), results, request)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Dir, "to", "", "folder to write into")
	flags.StringArrayVar(&request.Repos, "repo", nil, "chart repository, oci:// prefix or local folder to search before helm's repositories; may be repeated")
	flags.BoolVar(&request.PlainHTTP, "plain-http", false, "reach the registries of --repo without TLS")
	flags.StringVar(&secrets, "secrets", secretsModes[0], "where Secrets go: sops (encrypted files, if .sops.yaml has a rule), cluster, or clear (files that are not encrypted)")
	_ = cmd.MarkFlagDirname("to")
	_ = cmd.RegisterFlagCompletionFunc("secrets", cobra.FixedCompletions(secretsModes, cobra.ShellCompDirectiveNoFileComp))
	output.register(cmd)
	return cmd
}

func printImports(w io.Writer, results []helmimport.Result) {
	for i, r := range results {
		if i == 0 {
			fmt.Fprintln(w, "NAMESPACE\tNAME\tCHART\tVERSION\tRESULT\tREPOSITORY")
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", r.Namespace, r.Name, printable(cmp.Or(r.Chart, "-")), printable(cmp.Or(r.Version, "-")), r.Outcome, printable(cmp.Or(r.Repository, "-")))
	}
}

// explainImports tells what the table has no room for, and fails if a release needs the user to act.
func explainImports(console *console, results []helmimport.Result, request helmimport.Request) error {
	var unfinished []string
	for _, r := range results {
		name := r.Namespace + "/" + r.Name + ": "
		if len(r.SecretValues) > 0 {
			console.Note(name + "these values look secret, and are not in its values file: " + strings.Join(r.SecretValues, ", "))
		}
		for _, created := range r.CreatedSecrets {
			console.Note(name + "created Secret " + created + " in the cluster")
		}
		for _, warning := range r.Warnings {
			console.Warning(name + warning)
		}
		if r.NeedsAction() {
			unfinished = append(unfinished, name+r.Message)
		} else if r.Message != "" {
			console.Note(name + r.Message)
		}
	}
	for _, text := range unfinished {
		console.Step("error: " + text)
	}
	switch {
	case len(unfinished) > 0:
		return exitError{1}
	case len(results) == 0:
		console.Note("there are no Helm releases in " + cmp.Or(request.Namespace, "any namespace"))
	case slices.ContainsFunc(results, func(r helmimport.Result) bool { return r.Outcome == helmimport.Imported }):
		console.Step("Check the values files for secrets before you commit them. Then run: keelson plan -f " + request.Dir)
	}
	return nil
}
