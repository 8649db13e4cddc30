package fault

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestIsStall(t *testing.T) {
	var resource schema.GroupResource
	for _, c := range []struct {
		err  error
		want bool
	}{
		{errors.New("connection reset"), false},
		{fmt.Errorf("wrapped: %w", WithReason("Any", Stallf("bad spec"))), true},
		{apierrors.NewInvalid(schema.GroupKind{}, "x", nil), true},
		{apierrors.NewForbidden(resource, "x", errors.New("denied")), true},
		{apierrors.NewForbidden(resource, "x", errors.New("error looking up service account a/default")), false},
		{apierrors.NewTooManyRequests("later", 1), false},
		{apierrors.NewConflict(resource, "x", errors.New("modified")), false},
		{apierrors.NewApplyConflict([]metav1.StatusCause{{Type: metav1.CauseTypeFieldManagerConflict}}, "conflict"), true},
		{apierrors.NewInternalError(errors.New(`failed calling webhook "a.example.com": refused`)), false},
	} {
		if got := IsStall(c.err); got != c.want {
			t.Errorf("%v: got %t", c.err, got)
		}
	}
}

func TestRedact(t *testing.T) {
	secrets := append(Leaves(map[string]any{"a": []any{"hunter2", 123456789.0}, "b": "on"}), "hunter2-longer", "first line\nsecond \"line\"")
	for text, want := range map[string]string{
		"got hunter2 and hunter2-longer":          "got *** and ***",
		"base64 aHVudGVyMg==":                     "base64 ***",
		"numbers 123456789 and 1.23456789e+08":    "numbers *** and ***",
		`quoted "first line\nsecond \"line\""`:    `quoted "***"`,
		`only second "line" of it, on one's turn`: "only *** of it, on one's turn",
	} {
		if got := Redact(text, secrets); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestRedactKnowsEncodingsAndLeavesPublicTexts(t *testing.T) {
	secrets, public := []string{"Hunter&2", "podinfo", "admin", "x7"}, []string{"ghcr.io/stefanprodan/podinfo", "podinfo-db"}
	for text, want := range map[string]string{
		`HUNTER&2, Hunter%262, "Hunter\u00262"`:                `***, ***, "***"`,
		"pull ghcr.io/stefanprodan/podinfo:6 as podinfo":       "pull ghcr.io/stefanprodan/podinfo:6 as ***",
		`Service "podinfo-db" is invalid: Invalid value: "x7"`: `Service "podinfo-db" is invalid: Invalid value: "***"`,
		"ask the administrator, admin":                         "ask the administrator, ***",
	} {
		if got := Redact(text, secrets, public...); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestMarkedErrorsCanBeCompared(t *testing.T) {
	marked := func() error { return WithLog(WithReason("Why", Stall(AtField(Waitf("waits"), "spec"))), "log") }
	if one := marked(); !errors.Is(one, one) || errors.Is(one, marked()) {
		t.Error("an error is not itself, or is another")
	}
}

func TestAPanicBecomesAStall(t *testing.T) {
	if err := Survive(func() error { panic("boom") }); !IsStall(err) || !strings.HasSuffix(err.Error(), "boom") {
		t.Errorf("got %v", err)
	}
}

func TestHideLogins(t *testing.T) {
	for text, want := range map[string]string{
		"get https://me:p@ss@example.com/a: refused":   "get https://***@example.com/a: refused",
		"HTTP://token@example.com":                     "HTTP://***@example.com",
		"socks5://me:pass@proxy:1080":                  "socks5://***@proxy:1080",
		"https://me:pa/ss@example.com/a":               "https://***@example.com/a",
		`get "https://example.com/a?t=1&u=2": refused`: `get "https://example.com/a?t=***&u=***": refused`,
		"get https://example.com/a?token: refused":     "get https://example.com/a?***: refused",
		"ssh://git@example.com:22/repo":                "ssh://git@example.com:22/repo",
		"oci://example.com:5000/chart@sha256:abc":      "oci://example.com:5000/chart@sha256:abc",
	} {
		if got := HideLogins(text); got != want {
			t.Errorf("%s became %s", text, got)
		}
	}
}
