package format_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/must"
)

type names struct {
	Names []string `json:"names"`
}

func classify(err error) string {
	switch {
	case err == nil:
		return "read"
	case !fault.IsStall(err) || !format.IsUnreadable(fmt.Errorf("wrapped: %w", err)):
		return "another error: " + err.Error()
	case format.IsLater(err):
		return "later"
	}
	return "damaged"
}

func TestDecode(t *testing.T) {
	record := format.Record{Name: "the list", Version: 2, Repair: "remove it"}
	for text, want := range map[string]string{
		`{"format":2,"names":["a"]}`:                 "read",
		`{"version":1,"names":["a"],"added":true}`:   "read",
		`{"format":3,"names":["a"]}`:                 "later",
		`{"names":{"hunter2":1},"version":3}`:        "later",
		`{"format":3,"version":"1.2","names":false}`: "later",
		`{"format":2,"names":"hunter2"}`:             "damaged",
		`{"format":"hunter2"}`:                       "damaged",
		`{"format":0}`:                               "damaged",
		`{"format":null}`:                            "damaged",
		`{"names":["a"]}`:                            "damaged",
		`{"format":2,"names":["a"`:                   "damaged",
		`null`:                                       "damaged",
		`["hunter2"]`:                                "damaged",
		``:                                           "damaged",
	} {
		var into names
		err := record.Decode([]byte(text), &into)
		if got := classify(err); got != want || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%s: %s (%v), want %s and nothing quoted", text, got, err, want)
		}
		if read := slices.Equal(into.Names, []string{"a"}); read != (want == "read") {
			t.Errorf("%s: decoded %v", text, into.Names)
		}
	}
}

func TestCheckUpdate(t *testing.T) {
	for fields, want := range map[string]string{
		`"metadata":{}`: "read",
		`"spec":{"names":["a"]},"status":{"added":1}`:            "read",
		`"metadata":{"annotations":{"keelson.dev/format":"1"}}`:  "read",
		`"metadata":{"annotations":{"keelson.dev/format":"2"}}`:  "later",
		`"metadata":{"annotations":{"keelson.dev/format":"v2"}}`: "damaged",
		`"spec":{"added":true}`:                                  "later",
		`"spec":{"names":"a"}`:                                   "later",
	} {
		var u unstructured.Unstructured
		must.Succeed(t, u.UnmarshalJSON([]byte(`{"kind":"List2",`+fields+`}`)))
		if got := classify(format.CheckUpdate[names](&u)); got != want {
			t.Errorf("%s: %s, want %s", fields, got, want)
		}
	}
}
