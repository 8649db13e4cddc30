package plan

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// side is one state of an object, beside the same state without its secrets.
type side struct {
	plain  map[string]any
	masked *secret.Masked
}

func newSide(u *unstructured.Unstructured, comparisons ...*secret.Comparison) side {
	return side{u.Object, secret.Mask(u, comparisons...)}
}

// locate follows a path of diff. It returns the path and the value there as they may be shown. The
// part of the path that this side does not have is returned as it is.
func (s side) locate(path string) (shownPath string, shown any) {
	var plain, masked any = s.plain, s.masked.Fields
	for at := ""; at != path; {
		next, found := s.step(path, position{at, shownPath, plain, masked})
		if !found {
			return shownPath + path[len(at):], object.Masked
		}
		at, shownPath, plain, masked = next.path, next.shownPath, next.plain, next.masked
	}
	return shownPath, s.masked.Show(masked)
}

// position is a value that a part of a path leads to.
type position struct {
	path, shownPath string
	plain, masked   any
}

func (s side) step(path string, from position) (next position, found bool) {
	switch plain := from.plain.(type) {
	case map[string]any:
		masked, _ := from.masked.(map[string]any)
		for key, value := range plain {
			if at := child(from.path, key); within(path, at) {
				return position{at, child(from.shownPath, s.masked.Key(key)), value, masked[key]}, true
			}
		}
	case []any:
		masked, _ := from.masked.([]any)
		var names []any
		for i, item := range plain[:min(len(plain), len(masked))] {
			names = append(names, nameOf(masked[i]))
			for selector, shown := range map[string]string{
				fmt.Sprintf("[%d]", i): fmt.Sprintf("[%d]", i), "[name=" + nameOf(item) + "]": "[name=" + nameOf(masked[i]) + "]",
			} {
				if within(path, from.path+selector) {
					return position{from.path + selector, from.shownPath + shown, item, masked[i]}, true
				}
			}
		}
		if path == from.path+"[order]" {
			return position{path, from.shownPath + "[order]", nil, names}, true
		}
	}
	return position{}, false
}

// maskField returns a field of the diff between two sides as it may be shown.
func maskField(field Field, before, after side) Field {
	oldPath, oldValue := before.locate(field.Path)
	shown := Field{}
	shown.Path, shown.After = after.locate(field.Path)
	if field.After == nil || strings.Count(oldPath, object.Masked) > strings.Count(shown.Path, object.Masked) {
		shown.Path = oldPath
	}
	if field.Before != nil {
		shown.Before = oldValue
	}
	if field.After == nil {
		shown.After = nil
	}
	return shown
}
