package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/keelson-dev/keelson/internal/preflight"
)

// unrenderedError lists add-ons with their reasons, or is nil if there are none. verb is what could not be done.
func unrenderedError(addons []preflight.Unrendered, verb string) error {
	if len(addons) == 0 {
		return nil
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s could not be %s:", plural(len(addons), "add-on"), verb)
	for _, each := range addons {
		fmt.Fprintf(&text, "\n  %s: %s", printable(each.Addon), printable(each.Reason))
	}
	return errors.New(text.String())
}
