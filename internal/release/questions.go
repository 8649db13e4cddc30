package release

import (
	"maps"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/cluster"
)

// Answers holds the APIs that a chart's templates asked about, and whether each was served. The
// release is rendered again only when one of these answers changes.
type Answers map[string]bool

// Hold reports whether a cluster gives the same answers.
func (a Answers) Hold(apis *cluster.APIs) bool {
	for api, served := range a {
		if apis.Has(api) != served {
			return false
		}
	}
	return true
}

// in returns the answers that a cluster gives to the same questions.
func (a Answers) in(apis *cluster.APIs) Answers {
	answers := maps.Clone(a)
	for api := range answers {
		answers[api] = apis.Has(api)
	}
	return answers
}

func (a Answers) questions() []string { return slices.Collect(maps.Keys(a)) }

func (a Answers) missing() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(api string) bool { return a[api] })
}

// questionSet stands in for .Capabilities.APIVersions and notes each call of Has. Templates also
// range over it, so it must be a plain slice; the notes go in one spare element past its end.
type questionSet []string

func newQuestions(served []string) questionSet {
	return append(slices.Clone(served), "")[:len(served)]
}

func (s questionSet) notes() *string { return &s[:len(s)+1][len(s)] }

// Has is called by templates.
func (s questionSet) Has(api string) bool {
	if !strings.Contains(*s.notes(), "\n"+api+"\n") {
		*s.notes() += "\n" + api + "\n"
	}
	return slices.Contains(s, api)
}

func (s questionSet) answers() Answers {
	var answers Answers
	for api := range strings.FieldsSeq(*s.notes()) {
		if answers == nil {
			answers = Answers{}
		}
		answers[api] = slices.Contains(s, api)
	}
	return answers
}
