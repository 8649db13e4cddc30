package takeover

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
)

// Workload is a Deployment that runs one of the original's controllers.
type Workload struct {
	object.Ref
	// Replicas is how many it has, or had before it was stopped.
	Replicas int32 `json:"replicas"`
	Stopped  bool  `json:"stopped,omitempty"`

	controller *controller
	deployment *appsv1.Deployment
	settings   settings
}

// findWorkloads returns the Deployments that run a controller. A tenant's with the same image is none of them.
func (t *Takeover) findWorkloads(ctx context.Context, c *controller, deployments []appsv1.Deployment) (found []*Workload, err error) {
	var api addon.API
	if frontends := t.frontendsOf(c.api); len(frontends) > 0 {
		api = frontends[0].API()
	}
	for i := range deployments {
		d := &deployments[i]
		genuine, err := operator.RunsOriginal(ctx, t.cluster, api, d.Namespace, &d.Spec.Template.Spec)
		if err != nil {
			return nil, err
		}
		if !genuine {
			continue
		}
		given, err := readSettings(ctx, t.cluster, d, api.Original.ContainerIn(&d.Spec.Template.Spec))
		if err != nil {
			return nil, err
		}
		w := &Workload{
			Ref: object.NewRef(object.Deployment, d.Namespace, d.Name), Replicas: ptr.Deref(d.Spec.Replicas, 1),
			controller: c, deployment: d, settings: given,
		}
		if w.Stopped = w.Replicas == 0; w.Stopped {
			before, _ := strconv.ParseInt(d.Annotations[addon.AnnotationStopped], 10, 32) // A person has stopped one without it.
			w.Replicas = max(int32(before), 1)
		}
		found = append(found, w)
	}
	return found, nil
}

// remains reports whether a controller is running, and is not to be stopped.
func (t *Takeover) remains(c *controller) bool {
	running := t.rivals[c.api] != "" || slices.ContainsFunc(t.deployed[c], func(w *Workload) bool { return !w.Stopped })
	return running && !slices.Contains(t.APIs, c.api) && !slices.ContainsFunc(t.Workloads, func(w *Workload) bool { return w.controller == c })
}

// checkWorkloads makes sure that the original can be stopped and stays so, and works out the way back.
func (t *Takeover) checkWorkloads() {
	for _, api := range t.APIs {
		deployed := slices.ContainsFunc(t.Workloads, func(w *Workload) bool { return w.controller.api == api })
		if t.rivals[api] != "" && !deployed && !t.sideBySide {
			t.Refuse("%s serves the %s API, but Keelson cannot find its Deployment; stop it yourself, and run this again", t.rivals[api], api)
		}
	}
	for _, w := range slices.Backward(t.Workloads) {
		t.WayBack = append(t.WayBack, fmt.Sprintf("kubectl -n %s scale deployment %s --replicas %d", w.Namespace, w.Name, w.Replicas))
	}
	for _, w := range t.Workloads {
		if text := w.deployment.Annotations[addon.AnnotationStopped]; text != "" {
			if _, err := strconv.ParseInt(text, 10, 32); err != nil {
				t.Refuse("%v", format.Record{Name: "annotation " + addon.AnnotationStopped + " of " + w.Ref.String(), Repair: "remove it"}.Damaged())
			}
		}
		if restorer := t.restorerOf(w); restorer != nil {
			t.Refuse("%s would start %s again; take over from flux with that included, or pass --keep %s", restorer.name, w.Ref, w.controller.name)
		}
		if owner := apply.OwnerOf(w.deployment); strings.HasPrefix(owner, "Helm release") {
			t.note("%s is part of %s: upgrading that release can restart it, and uninstalling the release can delete every add-on", w.Ref, owner)
		}
	}
}
