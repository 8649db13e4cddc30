package kubeadm

import (
	"maps"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/kcm"
)

// A word is a flag with the one or two strings that spell it, or else one other string of a command line.
type word struct {
	name, value string
	strings     []string
}

// canonical spells a flag's name as Kubernetes' programs read it.
func canonical(name string) string { return strings.ReplaceAll(name, "_", "-") }

func parseWords(argv []string) []word {
	var words []word
	for len(argv) > 0 {
		w, length := word{}, 1
		if strings.HasPrefix(argv[0], "-") {
			name, value, joined := strings.Cut(strings.TrimLeft(argv[0], "-"), "=")
			switch {
			case joined:
			case len(argv) > 1 && !strings.HasPrefix(argv[1], "-"):
				value, length = argv[1], 2
			default:
				value = "true"
			}
			w.name, w.value = canonical(name), value
		}
		w.strings, argv = argv[:length], argv[length:]
		words = append(words, w)
	}
	return words
}

// replaceFlags puts each flag where the first of that name was, and takes it out of pending. With last
// set, the rest goes at the end.
func replaceFlags(argv []string, flags, pending kcm.Flags, last bool) []string {
	var replaced []string
	place := func(name string) {
		for _, value := range pending[name] {
			replaced = append(replaced, "--"+name+"="+value)
		}
		delete(pending, name)
	}
	for _, w := range parseWords(argv) {
		if _, changed := flags[w.name]; changed {
			place(w.name)
		} else {
			replaced = append(replaced, w.strings...)
		}
	}
	if last {
		for _, name := range slices.Sorted(maps.Keys(pending)) {
			place(name)
		}
	}
	return replaced
}
