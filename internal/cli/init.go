package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/scaffold"
	"github.com/keelson-dev/keelson/internal/workflow"
)

func newInitCommand() *cobra.Command {
	var git scaffold.Git
	cmd := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a starting folder, and with --git make a cluster follow it",
		Long: `Init writes ` + scaffold.ExampleFile + ` to DIR, which is addons by default. With --git it also writes ` + scaffold.RootFile + `: a
GitRepository and a Kustomization that make a cluster follow the folder in that repository. A folder that
already has manifests gets only ` + scaffold.RootFile + `.

Init needs no cluster and no network. It overwrites no file, and never writes a URL's login.`,
		Example: `  keelson init
  keelson init clusters/staging --git git@git.example.com:platform/addons.git`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := "addons"
			if len(args) > 0 {
				dir = args[0]
			}
			return runInit(cmd, dir, git)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&git.URL, "git", "", "`URL` of the repository to follow, as git clone takes it")
	flags.StringVar(&git.Branch, "branch", "", "branch to follow (default the one that is checked out, or main)")
	flags.StringVar(&git.Path, "path", "", "the folder's path in the repository (default its path in the checkout, or DIR)")
	flags.StringVar(&git.Secret, "secret", "", "`name` of the Secret with the repository's credentials (default "+scaffold.DefaultSecret+" for SSH or a URL with a login, else none)")
	return cmd
}

func runInit(cmd *cobra.Command, dir string, git scaffold.Git) (err error) {
	var root *scaffold.Root
	switch {
	case dir == "":
		return fmt.Errorf("the folder's name is empty; see '%s --help'", cmd.CommandPath())
	case cmd.Flags().Changed("git"):
		if root, err = scaffold.NewRoot(dir, git); err != nil {
			return err
		}
	case git != scaffold.Git{}:
		return fmt.Errorf("--branch, --path and --secret need --git; see '%s --help'", cmd.CommandPath())
	}
	result, err := scaffold.Write(dir, root)
	if err != nil {
		return err
	}
	for _, path := range result.Created {
		fmt.Fprintln(cmd.OutOrStdout(), "created", printable(path))
	}

	out := newConsole(cmd)
	apply := workflow.ShellWords([]string{"keelson", "apply", "-f", dir})
	if root == nil {
		out.Step("next: " + apply)
		return nil
	}
	if root.LoginRemoved {
		out.Warning("the URL's login is left out; put it in the Secret " + root.Secret)
	}
	if result.KustomizationFile != "" {
		out.Warning("add " + scaffold.RootFile + " to the resources of " + result.KustomizationFile + ", or it will not be applied")
	}
	out.Step(fmt.Sprintf("To make a cluster follow %s on branch %s, commit and push, then run:", root.Path, root.Branch))
	out.Step("  keelson install --image IMAGE")
	if root.Secret != "" {
		keys := "--from-literal=username=USER --from-file=password=TOKEN_FILE"
		if root.SSH {
			keys = "--from-file=identity=KEY_FILE --from-file=known_hosts=KNOWN_HOSTS_FILE"
		}
		out.Step(fmt.Sprintf("  kubectl -n %s create secret generic %s %s", root.Namespace, root.Secret, keys))
	}
	if root.Decryption != "" {
		out.Step(fmt.Sprintf("  kubectl -n %s create secret generic %s --from-file=age.agekey=AGE_KEY_FILE", root.Namespace, root.Decryption))
	}
	out.Step("  " + apply)
	return nil
}
