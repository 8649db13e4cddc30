package ui

import (
	"math"
	"slices"

	"github.com/nulab/autog"
	"github.com/nulab/autog/graph"

	"github.com/keelson-dev/keelson/internal/explain"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Sizes in pixels. The page's style sheet has the box's too.
const (
	boxWidth, boxHeight = 184, 56
	columnGap, rowGap   = 64, 12
)

// untangledEdges is the size up to which crossings are minimised, which takes seconds beyond it.
const untangledEdges = 150

type point [2]float64

// drawing places the nodes that have edges, from left to right in the order of their work. The page
// lets the others flow beneath it.
type drawing struct {
	Width  float64          `json:"width"`
	Height float64          `json:"height"`
	Boxes  map[string]point `json:"boxes"`
	Lines  []line           `json:"lines"`
}

type line struct {
	explain.Edge
	// Points lead from what is waited for to what waits.
	Points []point `json:"points"`
}

// worthDrawing leaves out an edge that a longer path implies. It also leaves out those from a set to
// its members, unless the set itself has a place in the order: a plain folder's only tie all together.
func worthDrawing(edges []explain.Edge) []explain.Edge {
	ordered, next := map[string]bool{}, map[string][]string{}
	for _, edge := range edges {
		next[edge.From] = append(next[edge.From], edge.To)
		if !edge.Member {
			ordered[edge.From], ordered[edge.To] = true, true
		}
	}
	// beyond holds, for each node, what lies two or more edges away.
	beyond := map[string]map[string]bool{}
	for from := range ordered {
		beyond[from] = map[string]bool{}
		for queue := slices.Clone(next[from]); len(queue) > 0; queue = queue[1:] {
			for _, to := range next[queue[0]] {
				if !beyond[from][to] {
					beyond[from][to], queue = true, append(queue, to)
				}
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(edges), func(edge explain.Edge) bool {
		inCycle := beyond[edge.From][edge.From] || beyond[edge.To][edge.To]
		return !ordered[edge.From] || (beyond[edge.From][edge.To] && !inCycle)
	})
}

// artist lays a graph out again only when its edges have changed.
type artist struct {
	digest string
	last   drawing
}

func (a *artist) draw(edges []explain.Edge) drawing {
	if digest := object.Digest(edges); digest != a.digest {
		a.digest, a.last = digest, drawing{Boxes: map[string]point{}, Lines: []line{}}
		// The library panics on a graph that it cannot place. The page then lists every node.
		_ = fault.Survive(func() error {
			a.last = layOut(worthDrawing(edges))
			return nil
		})
	}
	return a.last
}

// layOut swaps the axes, because the library's layers run downwards.
func layOut(edges []explain.Edge) drawing {
	var source graph.EdgeSlice
	byEnds := map[[2]string]explain.Edge{}
	for _, edge := range edges {
		source, byEnds[[2]string{edge.To, edge.From}] = append(source, []string{edge.To, edge.From}), edge
	}
	// The default positioning lets boxes overlap, and can recurse without end.
	options := []autog.Option{
		autog.WithCycleBreaking(autog.CycleBreakingDepthFirst), autog.WithPositioning(autog.PositioningVAlign),
		autog.WithNodeFixedSize(boxHeight, boxWidth), autog.WithLayerSpacing(columnGap), autog.WithNodeSpacing(rowGap),
	}
	if len(edges) > untangledEdges {
		options = append(options, autog.WithLayering(autog.LayeringLongestPath), autog.WithOrdering(autog.OrderingNoop),
			autog.WithEdgeRouting(autog.EdgeRoutingStraight))
	}
	layout := autog.Layout(source, options...)
	d := drawing{Boxes: map[string]point{}, Lines: []line{}}
	for _, node := range layout.Nodes {
		d.Boxes[node.ID] = point{node.Y, node.X}
		d.Width, d.Height = math.Max(d.Width, node.Y+boxWidth), math.Max(d.Height, node.X+boxHeight)
	}
	for _, route := range layout.Edges {
		from, to := d.Boxes[route.FromID], d.Boxes[route.ToID]
		points := []point{{from[0] + boxWidth, from[1] + boxHeight/2}}
		// A line that passes a column runs level through it.
		for i := 1; i < len(route.Points)-1 && !route.ArrowHeadStart; i++ {
			left, level := from[0]+float64(i)*(boxWidth+columnGap), route.Points[i][0]
			points, d.Height = append(points, point{left, level}, point{left + boxWidth, level}), math.Max(d.Height, level+rowGap)
		}
		d.Lines = append(d.Lines, line{byEnds[[2]string{route.FromID, route.ToID}], append(points, point{to[0], to[1] + boxHeight/2})})
	}
	return d
}
