package reconcile

import "testing"

func TestAClusterHasOneNameWhateverTheKubeconfig(t *testing.T) {
	local, far := identity{"1", "https://local"}, identity{"2", "https://far"}
	for name, c := range map[string]struct {
		first, second identity
		same          bool
	}{
		"the same":                      {far, far, true},
		"by another address":            {far, identity{"2", "https://proxy/far"}, true},
		"with fewer rights":             {far, identity{"", "https://far"}, true},
		"with more rights":              {identity{"", "https://far"}, far, true},
		"the engine's own":              {local, identity{"1", "https://kubernetes.default"}, true},
		"another":                       {far, local, false},
		"another at the same address":   {far, identity{"3", "https://far"}, false},
		"unknown, and at other servers": {identity{"", "https://a"}, identity{"", "https://b"}, false},
	} {
		var s sites
		if own := s.name(local); own != "" {
			t.Fatalf("the engine's own cluster is named %q", own)
		}
		if first, second := s.name(c.first), s.name(c.second); (first == second) != c.same {
			t.Errorf("%s: the names are %q and %q", name, first, second)
		}
	}
}
