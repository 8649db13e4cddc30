package rollout_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/jsonpath"
)

var manifestWorks = schema.GroupVersionResource{Group: "work.open-cluster-management.io", Version: "v1", Resource: "manifestworks"}

// agent plays Open Cluster Management's work agent for one cluster: it applies the manifests of each
// generation of a work, and reports the values that the work asks for. It deletes nothing.
// Like the real one, it leaves the last values standing when their object is gone.
type agent struct {
	works   dynamic.ResourceInterface
	spoke   dynamic.Interface
	stopped atomic.Bool
	applied map[types.UID]int64
}

func (w *world) startAgent(namespace string, spoke *member) *agent {
	a := &agent{works: w.Dynamic.Resource(manifestWorks).Namespace(namespace), spoke: spoke.Dynamic, applied: map[types.UID]int64{}}
	go wait.UntilWithContext(w.T.Context(), func(ctx context.Context) {
		if list, err := a.works.List(ctx, metav1.ListOptions{}); err == nil && !a.stopped.Load() {
			for _, work := range list.Items {
				_ = a.serve(ctx, &work) // It is tried again, and the test waits for its effect.
			}
		}
	}, 250*time.Millisecond)
	return a
}

type work struct {
	Spec struct {
		Workload        struct{ Manifests []*unstructured.Unstructured }
		ManifestConfigs []struct {
			ResourceIdentifier struct{ Group, Resource, Namespace, Name string }
			FeedbackRules      []struct{ JSONPaths []struct{ Name, Path string } }
		}
	}
}

func decodeWork(u *unstructured.Unstructured) (w work, err error) {
	data, err := u.MarshalJSON()
	return w, errors.Join(err, json.Unmarshal(data, &w))
}

func (a *agent) serve(ctx context.Context, u *unstructured.Unstructured) error {
	w, err := decodeWork(u)
	if err != nil || (a.applied[u.GetUID()] == u.GetGeneration() && len(w.Spec.ManifestConfigs) == 0) {
		return err
	}
	condition := func(kind, status string) any {
		return map[string]any{"type": kind, "status": status, "reason": kind, "message": "", "observedGeneration": u.GetGeneration(), "lastTransitionTime": "2026-01-01T00:00:00Z"}
	}
	applied := condition("Applied", "True")
	earlier, _, _ := unstructured.NestedSlice(u.Object, "status", "resourceStatus", "manifests")
	var manifests []any
	for i, manifest := range w.Spec.Workload.Manifests {
		resource, _ := meta.UnsafeGuessKindToResource(manifest.GroupVersionKind())
		client := a.spoke.Resource(resource).Namespace(manifest.GetNamespace())
		live, err := client.Get(ctx, manifest.GetName(), metav1.GetOptions{})
		if a.applied[u.GetUID()] != u.GetGeneration() {
			live, err = client.Apply(ctx, manifest.GetName(), manifest, metav1.ApplyOptions{FieldManager: "work-agent", Force: true})
		}
		report := map[string]any{"resourceMeta": map[string]any{"ordinal": int64(i)}}
		switch {
		case err == nil:
			report["conditions"], report["statusFeedback"] = []any{applied, condition("Available", "True")}, map[string]any{"values": w.feedback(resource, live)}
		case apierrors.IsNotFound(err) && i < len(earlier):
			report = earlier[i].(map[string]any)
			report["conditions"] = []any{applied, condition("Available", "False")}
		default:
			return err
		}
		manifests = append(manifests, report)
	}
	u.Object["status"] = map[string]any{"conditions": []any{applied}, "resourceStatus": map[string]any{"manifests": manifests}}
	if _, err = a.works.UpdateStatus(ctx, u, metav1.UpdateOptions{}); err == nil {
		a.applied[u.GetUID()] = u.GetGeneration()
	}
	return err
}

func (w work) feedback(resource schema.GroupVersionResource, live *unstructured.Unstructured) []any {
	values := []any{}
	for _, config := range w.Spec.ManifestConfigs {
		if id := config.ResourceIdentifier; id.Group != resource.Group || id.Resource != resource.Resource || id.Name != live.GetName() {
			continue
		}
		for _, asked := range config.FeedbackRules[0].JSONPaths {
			path := jsonpath.New(asked.Name).AllowMissingKeys(true)
			_ = path.Parse("{" + asked.Path + "}") // A path that is wrong finds nothing.
			found, _ := path.FindResults(live.Object)
			if len(found) == 0 || len(found[0]) == 0 {
				continue
			}
			value := map[string]any{"type": "String", "string": fmt.Sprint(found[0][0].Interface())}
			if number, ok := found[0][0].Interface().(int64); ok {
				value = map[string]any{"type": "Integer", "integer": number}
			}
			values = append(values, map[string]any{"name": asked.Name, "fieldValue": value})
		}
	}
	return values
}
