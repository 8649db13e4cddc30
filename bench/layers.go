package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	kraan "github.com/keelson-dev/keelson/api/kraan/v1alpha1"
	"github.com/keelson-dev/keelson/internal/sandbox"
)

// wideLayers is the number of layers that the independent releases are spread over.
const wideLayers = 4

func layerScenarios(size, chainLength int) []scenario {
	of := func(name string, releases, layers int) scenario {
		return scenario{name: name, after: independent(releases, "first"), layers: layers, own: measureLayers}
	}
	return []scenario{of("layer-chain", chainLength, chainLength), of("layers", size, min(size, wideLayers))}
}

// measureLayers has a running operator follow a Git repository, whose layers are empty at first. One
// commit then adds the releases, and another changes them all.
func measureLayers(ctx context.Context, s scenario, keelson string) (results []result, err error) {
	repo, err := serveRepository(s.layers)
	if err != nil {
		return nil, err
	}
	defer repo.close()
	cluster, err := sandbox.Start(ctx, sandbox.Options{Nodes: sandbox.DefaultNodes, Audit: true, Progress: os.Stderr})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	operator, err := startOperator(cluster, keelson, repo.scratch)
	if err != nil {
		return nil, err
	}
	defer operator.stop()
	f := follower{resident: operator, client: dynamic.NewForConfigOrDie(asBench(cluster.Config)), repo: repo}
	revision, err := repo.commit(ctx, nil)
	if err == nil {
		err = createAll(ctx, f.client, repo.objects())
	}
	if err == nil {
		err = f.awaitDeployed(ctx, revision)
	}
	if err != nil {
		return nil, fmt.Errorf("setting up: %w", err)
	}
	for _, step := range []scenario{{name: s.name + " install", after: s.after}, {name: s.name + " change", after: independent(len(s.after), "second")}} {
		used, err := f.rollOut(ctx, step.after)
		if err != nil {
			return results, err
		}
		results = append(results, result{scenario: step, tool: "keelson", kubernetes: cluster.Version, usage: used})
	}
	return results, nil
}

// follower is an operator that follows a repository.
type follower struct {
	*resident
	client dynamic.Interface
	repo   *layerRepository
}

// rollOut commits the releases. Its wall time runs from asking the source to look, and so includes
// the fetch, until every layer has deployed that revision.
func (f follower) rollOut(ctx context.Context, releases []release) (used usage, err error) {
	revision, err := f.repo.commit(ctx, releases)
	if err != nil {
		return used, err
	}
	used, err = f.during(ctx, func(ctx context.Context) error {
		request := fmt.Appendf(nil, `{"metadata":{"annotations":{"reconcile.fluxcd.io/requestedAt":%q}}}`, revision)
		sources := f.client.Resource(fluxapi.GitRepository.GroupVersion().WithResource("gitrepositories")).Namespace(namespace)
		if _, err := sources.Patch(ctx, layerSource, types.MergePatchType, request, metav1.PatchOptions{}); err != nil {
			return err
		}
		return f.awaitDeployed(ctx, revision)
	})
	return used, errors.Join(err, verify(ctx, f.cluster.Config, releases))
}

func (f follower) awaitDeployed(ctx context.Context, revision string) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	changes, err := f.client.Resource(kraan.GroupVersion.WithResource("addonslayers")).Watch(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	defer changes.Stop()
	deployed := map[string]bool{}
	for change := range changes.ResultChan() {
		layer, ok := change.Object.(*unstructured.Unstructured)
		if !ok {
			break
		}
		state, _, _ := unstructured.NestedString(layer.Object, "status", "state")
		if at, _, _ := unstructured.NestedString(layer.Object, "status", "revision"); state == kraan.DeployedCondition && at == revision {
			deployed[layer.GetName()] = true
		} else if state == kraan.FailedCondition {
			return fmt.Errorf("layer %s failed: %v", layer.GetName(), layer.Object["status"])
		}
		if len(deployed) == f.repo.layers {
			return nil
		}
	}
	return errors.Join(fmt.Errorf("only %d of %d layers deployed %s", len(deployed), f.repo.layers, revision), ctx.Err())
}
