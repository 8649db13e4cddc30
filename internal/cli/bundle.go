package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/bundle"
	"github.com/keelson-dev/keelson/internal/source"
	"github.com/keelson-dev/keelson/internal/workflow"
)

func newBundleCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bundle",
		Short: "Pack a folder with its charts, sources and images, for a cluster that reaches no server",
		Long: `A bundle is one file with a folder and all that its add-ons fetch. Make it where the servers can be reached,
push its images to a registry on the other side, and apply it there with keelson apply --bundle.`,
		Example: `  keelson bundle create -f addons/ --to addons.tar --images
  keelson bundle push addons.tar registry.example.com/mirror`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newBundleCreateCommand(c), newBundlePushCommand())
	return cmd
}

type bundleCreateCommand struct {
	files
	output            format
	to, kubeVersion   string
	images            bool
	extras, platforms []string
}

func newBundleCreateCommand(c *connection) *cobra.Command {
	b := &bundleCreateCommand{}
	cmd := &cobra.Command{
		Use:   "create -f PATH... --to FILE",
		Short: "Pack a folder and every chart and source that it needs, pinned by digest",
		Long: `Create checks the folder, fetches what its add-ons need, and writes an OCI image layout in a tar. The same
input gives the same bytes. Encrypted files stay encrypted. It needs no cluster, and uses the logins of helm and docker.`,
		Example: `  keelson bundle create -f addons/ --to addons.tar
  keelson bundle create -f addons/ --to addons.tar --images --platform linux/amd64`,
		RunE: func(cmd *cobra.Command, _ []string) error { return b.run(cmd, c) },
	}
	b.registerChecks(cmd)
	b.output.register(cmd)
	registerKubeVersion(cmd, &b.kubeVersion)
	cmd.Flags().StringVar(&b.to, "to", "", "`file` to write")
	cmd.Flags().StringVar(&b.name, "name", "", "name of the AddonSet (default: the first path's base name)")
	cmd.Flags().BoolVar(&b.images, "images", false, "also pack the images that keelson images lists")
	cmd.Flags().StringArrayVar(&b.extras, "image", nil, "also pack this `image`; may be repeated")
	cmd.Flags().StringSliceVar(&b.platforms, "platform", nil, "OS/ARCHITECTURE: keep only this platform of each image; may be repeated (default: all)")
	_ = cmd.Flags().MarkHidden("only") // It has just been registered.
	return cmd
}

func (b *bundleCreateCommand) checkFlags() error {
	target, _ := os.Stat(b.to)
	_, noFolder := os.Stat(filepath.Dir(b.to))
	switch {
	case b.to == "" || b.to == "-":
		return errors.New("name the file to write with --to")
	case target != nil && !target.Mode().IsRegular():
		return fmt.Errorf("--to %s is not a file; name one, such as addons.tar", b.to)
	case noFolder != nil:
		return fmt.Errorf("--to: %w", noFolder)
	case slices.Contains(b.paths, "-"):
		return errors.New("a bundle is made of files, not of standard input; write the manifests to a file first")
	case len(b.only) > 0:
		return errors.New("a bundle holds a whole folder; pass --only to keelson apply --bundle instead")
	case len(b.platforms) > 0 && !b.images && len(b.extras) == 0:
		return errors.New("--platform has no effect without --images")
	}
	return nil
}

func (b *bundleCreateCommand) run(cmd *cobra.Command, c *connection) error {
	if err := b.checkFlags(); err != nil {
		return err
	}
	platforms, err := bundle.ParsePlatforms(b.platforms)
	if err != nil {
		return fmt.Errorf("--platform: %w", err)
	}
	s := newLocalSession(cmd, b.settings)
	options, err := b.options(cmd, c, s)
	if err != nil {
		return err
	}
	options.KubeVersion = b.kubeVersion
	created, err := s.CreateBundle(cmd.Context(), workflow.BundleRequest{
		Options: options, Explicit: b.explicit(c), To: b.to, Images: b.images, ExtraImages: b.extras, Platforms: platforms,
	})
	if unbundled, ok := errors.AsType[*workflow.UnbundledError](err); ok {
		err = unrenderedError(unbundled.Addons, "bundled")
	}
	if err != nil {
		return errors.Join(err, fmt.Errorf("%s was not written", b.to))
	}
	return b.output.print(cmd.OutOrStdout(), created, func(w io.Writer) {
		fmt.Fprintf(w, "wrote %s (%s): the folder %s, %s and %s\ndigest: %s\n", printable(b.to), bundle.Size(created.Size),
			created.Name, plural(created.Fetched, "download"), plural(created.Images, "image"), created.Digest)
	})
}

type bundlePushCommand struct {
	output    format
	plainHTTP bool
	caFile    string
}

func newBundlePushCommand() *cobra.Command {
	p := &bundlePushCommand{}
	cmd := &cobra.Command{
		Use:   "push FILE REGISTRY",
		Short: "Copy a bundle's images to a registry",
		Long: `Push copies each image to REGISTRY/HOST/PATH, or to where the folder's own mirrors put it in that registry,
and keeps its digest. It skips what the registry has, so run it again after an interruption. It uses the logins of
helm and docker.`,
		Example: `  keelson bundle push addons.tar registry.example.com/mirror
  keelson apply --bundle addons.tar --registry registry.example.com/mirror`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("name the bundle and the registry; see '%s --help'", cmd.CommandPath())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return p.run(cmd, args[0], args[1]) },
	}
	p.output.register(cmd)
	cmd.Flags().BoolVar(&p.plainHTTP, "plain-http", false, "reach the registry without TLS, and without a login")
	cmd.Flags().StringVar(&p.caFile, "ca-file", "", "`file` with the PEM certificate of the registry's CA")
	return cmd
}

func (p *bundlePushCommand) run(cmd *cobra.Command, name, to string) (err error) {
	push := bundle.Push{Access: source.Access{PlainHTTP: p.plainHTTP}, Fetcher: source.NewFetcher(""), Progress: newConsole(cmd).Step}
	push.Fetcher.UseLocalLogins()
	if push.To, err = bundle.ParseRegistry(to); err != nil {
		return err
	}
	if p.caFile != "" {
		if push.Access.CA, err = os.ReadFile(p.caFile); err != nil {
			return fmt.Errorf("--ca-file: %w", err)
		}
	}
	file, err := bundle.Open(cmd.Context(), name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	if len(file.Images) == 0 {
		return fmt.Errorf("%s has no images; make it with keelson bundle create --images", name)
	}
	push.Progress("bundle: " + file.Digest)
	pushed, err := file.Push(cmd.Context(), push)
	if err != nil {
		return err
	}
	return p.output.print(cmd.OutOrStdout(), pushed, func(w io.Writer) {
		fmt.Fprintf(w, "%s has the bundle's %s\n", push.To, plural(len(pushed.Images), "image"))
		if pushed.Mirrored {
			fmt.Fprintf(w, "the folder's ClusterSettings pull from there; to apply it, run:\n  keelson apply --bundle %s\n", printable(name))
		} else {
			fmt.Fprintf(w, "to have the cluster pull from there, run:\n  keelson apply --bundle %s --registry %s\n", printable(name), push.To)
		}
	})
}
