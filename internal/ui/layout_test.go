package ui

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/explain"
)

func TestBoxesStandApartAndAfterWhatTheyWaitFor(t *testing.T) {
	for _, seed := range []uint64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 24} {
		random, seen := rand.New(rand.NewPCG(seed, 0)), map[explain.Edge]bool{}
		var edges []explain.Edge
		for node := 1; node < 5+int(seed*seed)/2; node++ {
			for range random.IntN(3) {
				if edge := (explain.Edge{From: fmt.Sprint(node), To: fmt.Sprint(random.IntN(node))}); !seen[edge] {
					edges, seen[edge] = append(edges, edge), true
				}
			}
		}
		d := layOut(edges)
		if len(d.Lines) != len(edges) {
			t.Fatalf("seed %d: %d lines for %d edges", seed, len(d.Lines), len(edges))
		}
		for _, edge := range edges {
			if d.Boxes[edge.To][0]+boxWidth >= d.Boxes[edge.From][0] {
				t.Fatalf("seed %d: %s is not drawn after %s", seed, edge.From, edge.To)
			}
		}
		for id, a := range d.Boxes {
			for other, b := range d.Boxes {
				if id != other && math.Abs(a[0]-b[0]) < boxWidth && math.Abs(a[1]-b[1]) < boxHeight {
					t.Fatalf("seed %d: %s overlaps %s", seed, id, other)
				}
			}
			if a[0] < 0 || a[1] < 0 || a[0]+boxWidth > d.Width || a[1]+boxHeight > d.Height {
				t.Fatalf("seed %d: %s is outside the drawing", seed, id)
			}
		}
	}
}

func TestWhatIsWorthDrawing(t *testing.T) {
	for given, want := range map[string]string{
		"b>a c>b c>a":         "b>a c>b",
		"a>b b>a c>a":         "a>b b>a c>a",
		"set=a set=b b>a":     "b>a",
		"one=a two=b two>one": "one=a two=b two>one",
	} {
		parse := func(text string) (edges []explain.Edge) {
			for word := range strings.FieldsSeq(text) {
				at := strings.IndexAny(word, ">=")
				edges = append(edges, explain.Edge{From: word[:at], To: word[at+1:], Member: word[at] == '='})
			}
			return edges
		}
		if got := worthDrawing(parse(given)); !slices.Equal(got, parse(want)) {
			t.Errorf("of %s it keeps %v, want %s", given, got, want)
		}
	}
}
