package manifest

import "bytes"

// The output of a render that failed lacks objects, which would look removed. It is marked, and refused when it is read.
const (
	// PartialComment is a line of such a YAML stream.
	PartialComment = "# keelson render failed, so objects are missing from this output"
	// partialField is true in such a List.
	partialField = "incomplete"

	causePartial = "this is the output of a keelson render that failed, and lacks objects; fix its errors and render again"
)

// checkWhole reports whether a text is free of PartialComment.
func (l *loader) checkWhole(file string, text []byte) bool {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if bytes.HasPrefix(line, []byte(PartialComment)) {
			l.problems.Errorf(Position{file, number}, causePartial)
			return false
		}
	}
	return true
}
