package cli

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/object"
)

// longestFileName leaves room for a hash, a number and an extension in the 255 bytes of most file systems.
const longestFileName = 200

var notInFileName = lazy.Regexp(`[^a-z0-9.-]+`)

// fileNames counts how often each name was given out.
type fileNames map[string]int

// take returns kind_namespace_name in lower case, without an extension. A name that had to be changed for
// that gets a hash, so that it does not depend on which others there are.
func (taken fileNames) take(ref object.Ref) string {
	parts := []string{strings.ToLower(ref.Kind), ref.Namespace, ref.Name}
	if ref.Namespace == "" {
		parts = []string{parts[0], ref.Name}
	}
	written := strings.Join(parts, "_")
	for i, part := range parts {
		parts[i] = notInFileName().ReplaceAllString(strings.ToLower(part), "-")
	}
	name := strings.Join(parts, "_")
	if name != written || len(name) > longestFileName {
		sum := sha256.Sum256([]byte(ref.ID()))
		name = fmt.Sprintf("%s+%x", name[:min(len(name), longestFileName)], sum[:6])
	}
	// Hidden names are alike, and so are kinds of one name in two groups.
	taken[name]++
	if taken[name] > 1 {
		return fmt.Sprintf("%s+%d", name, taken[name])
	}
	return name
}
