package explain

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestLastRollout(t *testing.T) {
	origin := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	const open = -1
	span := func(id string, start, end float64, after ...string) Span {
		s := Span{ID: id, Start: origin.Add(time.Duration(start * float64(time.Second))), after: after}
		if end != open {
			s.End = origin.Add(time.Duration(end * float64(time.Second)))
		}
		return s
	}
	estimated := func(s Span) Span {
		s.Estimated = true
		return s
	}
	for name, c := range map[string]struct {
		spans []Span
		want  string
	}{
		"nothing":                     {nil, ""},
		"the slower of two":           {[]Span{span("a", 0, 4), span("b", 1, 9), span("c", 9, 12, "a", "b"), span("d", 2, 11)}, "a:4 b:9* d:11 c:12*"},
		"an earlier rollout":          {[]Span{span("a", 0, 4), span("b", 100, 101, "a")}, "b:101*"},
		"a long wait is no pause":     {[]Span{span("a", 0, 300), span("b", 300, 301, "a")}, "a:300* b:301*"},
		"what is not ready ends last": {[]Span{span("a", 0, 1), span("b", 1, open, "a"), span("c", 2, 8)}, "a:1* b:open* c:8"},
		"broken long ago":             {[]Span{span("a", 0, open), span("b", 500, 501)}, "b:501*"},
		"a dependant's start":         {[]Span{estimated(span("a", 0.1, 1)), span("b", 0.5, 1, "a")}, "a:0.5* b:1*"},
		"a recorded end stays":        {[]Span{span("a", 0.1, 1), span("b", 0.5, 2, "a")}, "a:1* b:2*"},
		"an estimate after a restart": {[]Span{estimated(span("a", 0, 81)), estimated(span("b", 20, 51, "a"))}, "a:20* b:51*"},
		"a dependency added later":    {[]Span{span("a", 0, 9, "b"), span("b", 2, 3)}, "a:9* b:3"},
		"a cycle":                     {[]Span{span("a", 0, 3, "b"), span("b", 0, 5, "a")}, "a:3* b:5*"},
	} {
		var got []string
		for _, s := range lastRollout(c.spans) {
			text := fmt.Sprint(s.ID, ":", s.End.Sub(origin).Seconds())
			if s.End.IsZero() {
				text = s.ID + ":open"
			}
			if s.Critical {
				text += "*"
			}
			got = append(got, text)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}
