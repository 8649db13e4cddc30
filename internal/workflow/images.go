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
	// Suspected holds what may call for further images.
	Suspected []SuspectedImage `json:"suspected,omitempty"`
}

// SuspectedImage is a place that may name an image which the list lacks.
type SuspectedImage struct {
	// Image is empty if the object names none.
	Image  string `json:"image,omitempty"`
	UsedBy string `json:"usedBy"`
	Object string `json:"object"`
	Where  string `json:"where,omitempty"`
	// Message says what is known, and whether mirrors apply.
	Message string `json:"message"`
}

func (s SuspectedImage) String() string {
	place := slices.DeleteFunc(slices.Compact([]string{s.UsedBy, s.Object, s.Where}), func(part string) bool { return part == "" })
	return strings.Join(place, ": ") + ": " + s.Message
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
	var suspected []SuspectedImage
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
			found := settings.FindImages(o)
			if len(found) == 0 {
				continue
			}
			own, err := item.Settings.For(o.Annotations)
			if err != nil {
				return result, nil, fmt.Errorf("%s: %w", o.Ref(), err)
			}
			masked, userName := object.FromUnstructured(mask(o)), user.Object.Ref().String()
			for _, finding := range withoutSecrets(found, settings.FindImages(masked)) {
				names := ImageNames{finding.Image, finding.Image, finding.Image}
				if !strings.Contains(finding.Image, object.Masked) {
					names.CopyFrom, names.PulledAs = own.Names(finding)
				}
				if finding.Certainty == settings.Certain {
					users[names] = append(users[names], userName)
				} else {
					suspected = append(suspected, SuspectedImage{finding.Image, userName, masked.Ref().String(), finding.Where, whySuspected(finding, names)})
				}
			}
		}
	}
	result = ImageList{Complete: len(unread) == 0, Images: []ImageUse{}, Suspected: slices.Compact(suspected)}
	for _, pair := range slices.SortedFunc(maps.Keys(users), func(a, b ImageNames) int {
		return cmp.Or(cmp.Compare(a.Image, b.Image), cmp.Compare(a.PulledAs, b.PulledAs), cmp.Compare(a.CopyFrom, b.CopyFrom))
	}) {
		result.Images = append(result.Images, ImageUse{pair, slices.Compact(slices.Sorted(slices.Values(users[pair])))})
	}
	return result, unread, nil
}

// withoutSecrets returns the findings of the masked object. Those that masking has removed come without their text.
func withoutSecrets(found, ofMasked []settings.Finding) []settings.Finding {
	type key struct {
		certainty    settings.Certainty
		image, where string
	}
	visible := map[key]bool{}
	var shown []settings.Finding
	for _, finding := range ofMasked {
		visible[key{finding.Certainty, finding.Image, finding.Where}] = true
		if finding.OfPod {
			shown = append(shown, finding)
		}
	}
	for _, finding := range found {
		switch {
		case finding.OfPod:
		case visible[key{finding.Certainty, finding.Image, finding.Where}]:
			shown = append(shown, finding)
		default:
			shown = append(shown, settings.Finding{Certainty: finding.Certainty, Image: object.Masked})
		}
	}
	return shown
}

func whySuspected(finding settings.Finding, names ImageNames) string {
	switch {
	case finding.Certainty == settings.Unnamed:
		return "it names no image, so its operator may choose one that is not listed"
	case finding.Certainty == settings.Suspected:
		return finding.Image + " may be an image; it is neither listed nor mirrored"
	case names.PulledAs != names.Image:
		return fmt.Sprintf("%s has no tag, so it is not listed; copy the tags in use to %s", names.CopyFrom, names.PulledAs)
	}
	return finding.Image + " has no tag, so it is not listed"
}
