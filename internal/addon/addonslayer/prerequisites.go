package addonslayer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

var versionField = []string{"spec", "prereqs", "k8sVersion"}

// dependency is one entry of dependsOn.
type dependency struct {
	name, version string
	field         []string
}

// readPrerequisites puts the dependencies in the graph, and reports what can never be met.
func (b *build) readPrerequisites() ([]dependency, error) {
	var dependencies []dependency
	var errs []error
	for i, entry := range b.layer.Spec.PreReqs.DependsOn {
		d := dependency{field: []string{"spec", "prereqs", "dependsOn", strconv.Itoa(i)}}
		if d.name, d.version, _ = strings.Cut(entry, "@"); d.name == "" || d.version == "" {
			err := fault.Stallf("spec.prereqs.dependsOn[%d]: %q is not of the form layer@version", i, entry)
			errs = append(errs, fault.AtField(err, d.field...))
			continue
		}
		dependencies = append(dependencies, d)
		b.unit.DependsOn = append(b.unit.DependsOn, graph.Dependency{On: object.PatternOf(layerRef(d.name)), ByAPI: true})
	}
	wanted := b.layer.Spec.PreReqs.K8sVersion
	if _, err := parseVersion(wanted); wanted != "" && err != nil {
		errs = append(errs, fault.AtField(fault.Stallf("spec.prereqs.k8sVersion: %q is not a version such as v1.30", wanted), versionField...))
	} else if wanted != "" && !strings.HasPrefix(wanted, "v") {
		b.warnf(versionField, "spec.prereqs.k8sVersion: %s is read as v%[1]s, although kraan ignored it; add the leading v", wanted)
	}
	return dependencies, errors.Join(errs...)
}

// parseVersion ignores a suffix, by which providers name their builds.
func parseVersion(text string) (*version.Version, error) {
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return version.ParseGeneric(text)
}

func atLeast(server, wanted string) bool {
	have, serverErr := parseVersion(server)
	want, wantedErr := parseVersion(wanted)
	return wanted == "" || (serverErr == nil && wantedErr == nil && have.AtLeast(want))
}

// awaitPrerequisites holds the set for what the graph does not know of. The graph itself has each
// dependency deploy its present revision first.
func (b *build) awaitPrerequisites(ctx context.Context, dependencies []dependency) error {
	if server, wanted := b.env.APIs().Version.GitVersion, b.layer.Spec.PreReqs.K8sVersion; !atLeast(server, wanted) {
		b.stop = &verdict{kraan.K8sVersionCondition, kraan.AddonsLayerK8sVersionMsg}
		b.set.Prune.Mode, b.unit.Gate.Blocked = addon.PruneNever, fault.Stall(fault.Waitf("waits for Kubernetes %s; the cluster has %s", wanted, server))
		return nil
	}
	for _, d := range dependencies {
		stored, err := b.env.Get(ctx, layerRef(d.name))
		if err != nil {
			return err
		}
		if err := b.awaitDependency(ctx, d, stored); err != nil {
			return err
		}
	}
	return nil
}

func (b *build) awaitDependency(ctx context.Context, d dependency, stored *object.Object) error {
	wait := func(v *verdict, hold error) {
		if b.wait == nil {
			b.wait, b.unit.Gate.Blocked = v, hold
		}
	}
	if stored == nil {
		wait(failed(fmt.Sprintf("it depends on layer %s, which does not exist", d.name)), fault.WaitForMissing(layerRef(d.name)))
		return nil
	}
	other, _ := decode(stored)
	if other == nil {
		return nil // It fails, and the graph says so.
	}
	b.dependencies[d.name] = other.Status.State
	if have := other.Spec.Version; have != d.version {
		cause := fmt.Sprintf("which has version %s and not %s", have, d.version)
		wait(applyPending(d.name, cause), fault.Stall(fault.Waitf("waits for %s, %s", d.name, cause)))
		if b.layer.Generation == 0 { // A manifest, whose author can still be told.
			b.warnf(d.field, "it will wait for %s, %s", d.name, cause)
		}
		return nil
	}
	if other.UID != "" && other.Status.ObservedGeneration != other.Generation && other.Name != b.layer.Name {
		const cause = "whose latest change has not been reconciled yet"
		wait(applyPending(d.name, cause), fault.Waitf("waits for %s, %s", d.name, cause))
	}
	// Another source that is out of reach may have a revision which this layer's counts on.
	if ref := b.sourceOf(other); ref != b.sourceOf(b.layer) {
		source, err := b.env.Get(ctx, ref)
		if statusOfSource(source).trouble() != "" {
			cause := fmt.Sprintf("whose source %s is not ready", ref.Name)
			wait(applyPending(d.name, cause), fault.Waitf("waits for %s, %s", d.name, cause))
		}
		return err
	}
	return nil
}
