package main

import (
	"context"
	"fmt"
	"time"
)

// namespace holds every release.
const namespace = "default"

// release is one instance of the benchmark's chart. Its fields are exported for the tools' templates.
type release struct {
	Name string
	// Message is the chart's one value. It ends up in the ConfigMap and in the Deployment's pod template.
	Message string
	// Needs names the release that must be ready first, if there is one.
	Needs string
}

// A scenario measures one run of a tool, which takes a fresh cluster that has the releases before to those after.
type scenario struct {
	name          string
	before, after []release
	// plan measures the tool's preview in place of its run, and alone leaves out the slow peers.
	plan, alone bool
	// latency is added to each request, and crds is the number of large CRDs added to the chart.
	latency time.Duration
	crds    int
	// crowd is the number of unrelated objects, and stuck that of releases whose hooks never end.
	crowd, stuck int
	// clusters is set, in place of the releases, for a hub.
	clusters int
	// layers is the number of AddonsLayers that the releases are spread over, if any.
	layers int
	// own, if set, measures a command of Keelson's own, such as `keelson run`, in place of the tools.
	own func(ctx context.Context, s scenario, keelson string) ([]result, error)
}

func (s scenario) size() int { return len(s.after) + s.clusters }

func (s scenario) String() string { return fmt.Sprintf("%s %d", s.name, s.size()) }

func allScenarios(size, chainLength int) []scenario {
	first, second := independent(size, "first"), independent(size, "second")
	return []scenario{
		{name: "install", after: first},
		{name: "unchanged", before: first, after: first},
		{name: "change", before: first, after: second},
		{name: "chain", after: chain(chainLength)},
		{name: "plan", before: first, after: first, plan: true},
		{name: "large", after: first[:1], crds: 20},
		{name: "latency", after: first, latency: 50 * time.Millisecond},
		{name: "scale", after: independent(10*size, "first"), alone: true},
	}
}

func independent(count int, message string) []release {
	releases := make([]release, count)
	for i := range releases {
		releases[i] = release{Name: fmt.Sprintf("app-%03d", i+1), Message: message}
	}
	return releases
}

func chain(length int) []release {
	releases := independent(length, "chained")
	for i := 1; i < length; i++ {
		releases[i].Needs = releases[i-1].Name
	}
	return releases
}
