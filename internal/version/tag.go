package version

import "strings"

// Tag spells the version as an image's tag may be.
func (i Info) Tag() string { return strings.ReplaceAll(i.Version, "+", "_") }
