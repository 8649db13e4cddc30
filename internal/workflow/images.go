package workflow

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/preflight"
	"github.com/keelson-dev/keelson/internal/settings"
)

// ImageList is the images that a folder needs.
type ImageList struct {
	// Complete is false if some add-on could not be rendered, so that it may need further images.
	Complete bool       `json:"complete"`
	Images   []ImageUse `json:"images"`
}

// ImageUse is an image, with the add-ons and objects that use it.
type ImageUse struct {
	ImageNames
	UsedBy []string `json:"usedBy"`
}

// ImageNames are the names of one image on its way to a node.
type ImageNames struct {
	// Image is as the manifests and charts name it.
	Image string `json:"image"`
	// CopyFrom is Image after the overrides, and so what a mirror must hold.
	CopyFrom string `json:"copyFrom"`
	// PulledAs is CopyFrom after the mirrors.
	PulledAs string `json:"pulledAs"`
}

// ListImages returns the images of a checked folder, and names the add-ons whose content is unknown.
func ListImages(ctx context.Context, folder *preflight.Folder) (result ImageList, unread []string, err error) {
	users, mask := map[ImageNames][]string{}, folder.Masker(ctx)
	for _, item := range folder.Items {
		user, objects := item, []*object.Object{item.Object}
		switch {
		case item.Unknown():
			unread = append(unread, item.Object.Ref().String())
		case item.Rendering != nil:
			objects = item.Rendering.Everything()
			if item.Unit.Release().Test != nil {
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
				pair := ImageNames{image, image, image}
				if !strings.Contains(image, object.Masked) {
					pair = ImageNames{image, own.Overridden(image), own.Image(image)}
				}
				users[pair] = append(users[pair], user.Object.Ref().String())
			}
		}
	}
	result = ImageList{Complete: len(unread) == 0, Images: []ImageUse{}}
	for _, pair := range slices.SortedFunc(maps.Keys(users), func(a, b ImageNames) int {
		return cmp.Or(cmp.Compare(a.Image, b.Image), cmp.Compare(a.PulledAs, b.PulledAs), cmp.Compare(a.CopyFrom, b.CopyFrom))
	}) {
		result.Images = append(result.Images, ImageUse{pair, slices.Compact(slices.Sorted(slices.Values(users[pair])))})
	}
	return result, unread, nil
}
