package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/settings"
)

// imagesResult is the result of images in -o json and yaml.
type imagesResult struct {
	// Complete is false if some add-on could not be rendered, so that it may need further images.
	Complete bool       `json:"complete"`
	Images   []imageUse `json:"images"`
}

type imageUse struct {
	imagePair
	UsedBy []string `json:"usedBy"`
}

type imagePair struct {
	// Image is as the manifests and charts name it.
	Image string `json:"image"`
	// CopyFrom is Image after the overrides, and so what a mirror must hold.
	CopyFrom string `json:"copyFrom"`
	// PulledAs is CopyFrom after the mirrors.
	PulledAs string `json:"pulledAs"`
}

func newImagesCommand(c *connection) *cobra.Command {
	var input files
	var output format
	var kubeVersion string
	cmd := &cobra.Command{
		Use:   "images -f PATH...",
		Short: "List the images that the manifests need, before and after mirroring",
		Long: `Images renders every add-on, hooks included, and lists the images of its pods beside what the
folder's ClusterSettings turn them into. It needs no cluster. It cannot see images that a running
operator chooses, or that only a custom resource names.`,
		Example: `  keelson images -f addons/
  keelson images -f addons/ -o json | jq -r '.images[] | "\(.copyFrom) \(.pulledAs)"' | xargs -n2 crane copy`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options, err := input.options(cmd, c, newSession(input.settings))
			if err != nil {
				return err
			}
			options.KubeVersion, options.WithoutSettings = kubeVersion, true
			folder, err := check(cmd.Context(), cmd.ErrOrStderr(), options)
			if err != nil {
				return err
			}
			result, unread, err := imagesOf(cmd.Context(), folder)
			if err != nil {
				return err
			}
			if err := output.print(cmd.OutOrStdout(), result, result.print); err != nil || result.Complete {
				return err
			}
			return fmt.Errorf("the list lacks the images of what could not be rendered: %s", printable(strings.Join(unread, ", ")))
		},
	}
	input.registerChecks(cmd)
	output.register(cmd)
	registerKubeVersion(cmd, &kubeVersion)
	return cmd
}

// imagesOf also names the add-ons whose content is unknown.
func imagesOf(ctx context.Context, folder *preflight.Folder) (result imagesResult, unread []string, err error) {
	users, mask := map[imagePair][]string{}, folder.Masker(ctx)
	for _, item := range folder.Items {
		user, objects := item, []*object.Object{item.Object}
		switch {
		case item.Unknown():
			unread = append(unread, item.Object.Ref().String())
		case item.Rendering != nil:
			objects = item.Rendering.Everything()
			if item.Unit.Release.Test != nil {
				objects = append(objects, item.Rendering.Tests...)
			}
		case item.Parent != nil:
			user = item.Parent
		}
		for _, o := range objects {
			if len(settings.Images(o)) == 0 {
				continue
			}
			for _, image := range settings.Images(object.FromUnstructured(mask(o))) {
				own, err := item.Settings.For(o.Annotations)
				if err != nil {
					return result, nil, fmt.Errorf("%s: %w", o.Ref(), err)
				}
				pair := imagePair{image, image, image}
				if !strings.Contains(image, object.Masked) {
					pair = imagePair{image, own.Overridden(image), own.Image(image)}
				}
				users[pair] = append(users[pair], user.Object.Ref().String())
			}
		}
	}
	result = imagesResult{Complete: len(unread) == 0, Images: []imageUse{}}
	for _, pair := range slices.SortedFunc(maps.Keys(users), func(a, b imagePair) int {
		return cmp.Or(cmp.Compare(a.Image, b.Image), cmp.Compare(a.PulledAs, b.PulledAs), cmp.Compare(a.CopyFrom, b.CopyFrom))
	}) {
		result.Images = append(result.Images, imageUse{pair, slices.Compact(slices.Sorted(slices.Values(users[pair])))})
	}
	return result, unread, nil
}

func (r imagesResult) print(w io.Writer) {
	for i, use := range r.Images {
		if i == 0 {
			fmt.Fprintln(w, "IMAGE\tPULLED AS\tUSED BY")
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", printable(use.Image), printable(use.PulledAs), printable(strings.Join(use.UsedBy, ", ")))
	}
}
