package sandbox

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestMinorOf(t *testing.T) {
	for text, want := range map[string]string{"": "", "1.33": "1.33", "v1.33.4": "1.33", "v1.33.4+k3s1": "1.33", "1.33.1-gke.100": "1.33"} {
		if got, err := minorOf(text); got != want || err != nil {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{"latest", "1", "1.3O", "1.033", "1.33/..", ">=1.33"} {
		if got, err := minorOf(text); err == nil {
			t.Errorf("%q: got %q, want an error", text, got)
		}
	}
}

func TestSuppliersOf(t *testing.T) {
	for minor, want := range map[string][]string{
		"1.9":                         nil,
		"1.29":                        nil,
		oldestMinor:                   {"conda-forge-" + oldestMinor},
		builtMajor + "." + builtMinor: {"conda-forge-1." + builtMinor, kubernetesModule().folder()},
	} {
		suppliers, err := suppliersOf(minor)
		var got []string
		for _, s := range suppliers {
			got = append(got, s.folder())
		}
		if !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: got %v, %v; want %v", minor, got, err, want)
		}
	}
}

func TestAMissingVersionIsLookedUpOnceADay(t *testing.T) {
	c, s := cache{root: t.TempDir(), progress: io.Discard}, &recorder{name: "future", err: errors.New("no such package")}
	provide := func() error { return c.provideVersion(t.Context(), programs{}, []string{"a"}, []supplier{s}) }
	record := filepath.Join(c.root, s.name, failureFile)
	for range 2 {
		if err := provide(); err == nil || !strings.Contains(err.Error(), record) || len(s.calls) != 1 {
			t.Fatalf("got %v after %d lookups; want one, and the path of its record", err, len(s.calls))
		}
	}

	s.err = nil
	if err := os.Chtimes(record, time.Time{}, time.Now().Add(-retryAfter)); err != nil {
		t.Fatal(err)
	}
	if err := provide(); err != nil {
		t.Errorf("a day later: %v", err)
	}
}

func TestSubstitution(t *testing.T) {
	for _, tc := range []struct {
		wanted string
		reason error
		want   string
	}{
		{"", nil, ""},
		{"1.34", nil, ""},
		{"1.33", nil, "Using Kubernetes v1.34.3 in place of 1.33: KUBEBUILDER_ASSETS comes first\n"},
		{"1.3", errors.New("too old"), "Using Kubernetes v1.34.3 in place of 1.3: too old\n"},
	} {
		if got := substitution(tc.wanted, "v1.34.3", tc.reason); got != tc.want {
			t.Errorf("%q: got %q, want %q", tc.wanted, got, tc.want)
		}
	}
}
