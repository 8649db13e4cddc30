// Package takeover replaces an original controller with Keelson, and disturbs nothing that it has
// installed. Find and Check only read. Displace stops the original; adopting is the engine's usual work.
package takeover

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/plan"
)

// Takeover is what replacing an original comes to.
type Takeover struct {
	Original string `json:"original"`
	// APIs are those that Keelson will serve.
	APIs []string `json:"apis"`
	// Workloads are the original's Deployments, in the order in which they are stopped.
	Workloads []*Workload `json:"workloads,omitempty"`
	// Flags of `keelson run` keep the behaviour that the original was set to.
	Flags []string `json:"flags,omitempty"`
	// Annotations are put on add-ons, before anything is stopped.
	Annotations []Annotation `json:"annotations,omitempty"`
	// Leftovers are objects of the original's own that are deleted.
	Leftovers []object.Ref `json:"leftovers,omitempty"`
	// Plan is Keelson's first reconcile of the add-ons.
	Plan     *plan.Plan `json:"plan"`
	Notes    []string   `json:"notes,omitempty"`
	Blockers []Blocker  `json:"blockers,omitempty"`
	// WayBack lists the commands that undo it.
	WayBack []string `json:"wayBack"`

	cluster   *cluster.Cluster
	frontends []addon.Frontend
	// deployed holds the Deployments of every known controller.
	deployed map[*controller][]*Workload
	// rivals describes the controllers that are running, by API.
	rivals map[string]string
	// sideBySide says that the original cannot be stopped, and is told to leave each add-on alone.
	sideBySide bool
	addons     []*object.Object
	// adopts holds the add-ons whose releases Keelson will adopt or revise.
	adopts map[object.Ref]bool
}

// Annotation is one that an add-on gets.
type Annotation struct {
	Object object.Ref `json:"object"`
	Key    string     `json:"key"`
	Value  string     `json:"value"`
}

// Blocker is a reason to refuse.
type Blocker struct {
	// Addon is set where a person may accept the change to that add-on.
	Addon   object.Ref `json:"addon,omitzero"`
	Message string     `json:"message"`
}

// Find looks for an original and its objects. The controllers named by keep go on running.
func Find(ctx context.Context, c *cluster.Cluster, frontends []addon.Frontend, name string, keep []string) (*Takeover, error) {
	product, known := originals[name]
	if !known {
		return nil, fmt.Errorf("cannot take over from %q; choose from %s", name, strings.Join(Originals(), ", "))
	} else if err := product.check(keep); err != nil {
		return nil, err
	}
	t := &Takeover{Original: name, cluster: c, frontends: frontends, WayBack: []string{"keelson uninstall"}}
	deployments, err := c.Typed.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("look for the controllers: %w", err)
	}
	t.deployed = map[*controller][]*Workload{}
	for _, other := range originals {
		for _, controller := range other.controllers {
			if t.deployed[controller], err = t.findWorkloads(ctx, controller, deployments.Items); err != nil {
				return nil, err
			}
		}
	}
	if t.rivals, err = operator.FindOriginals(ctx, c, frontends); err != nil {
		return nil, err
	}
	for _, controller := range product.controllers {
		if reader := t.remainingReader(controller); reader != "" {
			t.note("%s keeps running, because %s reads its artifacts", controller.name, reader)
		} else if !slices.Contains(keep, controller.name) {
			t.include(controller)
		}
	}
	if err := t.listAddons(ctx); err != nil {
		return nil, err
	} else if len(t.addons)+len(t.Workloads)+len(t.Blockers) == 0 {
		return nil, fmt.Errorf("the cluster has no controller and no object of %s to take over", name)
	}
	if err := product.inspect(t, ctx); err != nil {
		return nil, err
	}
	t.checkWorkloads()
	return t, nil
}

func (t *Takeover) include(c *controller) {
	if len(t.frontendsOf(c.api)) > 0 {
		t.APIs = append(t.APIs, c.api)
	}
	for _, w := range t.deployed[c] {
		t.Workloads = append(t.Workloads, w)
		if c.flags == nil {
			continue
		}
		for _, flag := range c.flags(w.settings) {
			t.need(w, flag)
		}
	}
}

// need adds a flag. Keelson has one value of each for all its APIs.
func (t *Takeover) need(w *Workload, flag string) {
	if isUnknown(flag) {
		t.Refuse("%s requires %s, whose value is secret or cannot be read; write the value into the Deployment", w.Ref, flag)
		return
	}
	name, _, _ := strings.Cut(flag, "=")
	if at := slices.IndexFunc(t.Flags, func(other string) bool { return strings.HasPrefix(other, name+"=") }); at < 0 {
		t.Flags = append(t.Flags, flag)
	} else if t.Flags[at] != flag {
		t.Refuse("%s requires %s, but another controller requires %s; Keelson has one such setting, so make them agree", w.Ref, flag, t.Flags[at])
	}
}

func (t *Takeover) frontendsOf(api string) []addon.Frontend {
	return slices.DeleteFunc(slices.Clone(t.frontends), func(frontend addon.Frontend) bool { return frontend.API().Name != api })
}

func (t *Takeover) listAddons(ctx context.Context) error {
	for _, api := range t.APIs {
		for _, frontend := range t.frontendsOf(api) {
			kind := frontend.API().Kind
			found, err := t.list(ctx, kind.GroupKind())
			if err != nil {
				return err
			} else if len(found) > 0 && !t.cluster.APIs().Serves(kind) {
				t.Refuse("the cluster does not serve %s as %s, which Keelson needs; upgrade %s and its CRDs first", kind.Kind, kind.GroupVersion(), t.Original)
				continue
			}
			for _, o := range found {
				if o.Deleting() {
					t.Refuse("%s is being deleted; wait until it is gone", o.Ref())
				}
			}
			t.addons = append(t.addons, slices.DeleteFunc(found, (*object.Object).Deleting)...)
		}
	}
	return nil
}

// list returns nothing for a kind that the cluster lacks.
func (t *Takeover) list(ctx context.Context, kind schema.GroupKind) ([]*object.Object, error) {
	view := t.cluster.NewView(func() {})
	defer view.Close()
	found, err := view.List(ctx, cluster.Query{Kind: kind})
	return slices.SortedFunc(slices.Values(found), func(a, b *object.Object) int { return object.Compare(a.Ref(), b.Ref()) }), err
}

// Addons lists what Keelson will serve.
func (t *Takeover) Addons() []object.Ref { return object.Refs(t.addons) }

// annotate notes an annotation, and has the add-on planned as if it had that.
func (t *Takeover) annotate(index int, key, value string) {
	o := t.addons[index]
	if o.Annotations[key] == value {
		return
	}
	u := o.ToUnstructured()
	meta := metav1.ObjectMeta{Annotations: u.GetAnnotations()}
	metav1.SetMetaDataAnnotation(&meta, key, value)
	u.SetAnnotations(meta.Annotations)
	t.addons[index], t.Annotations = object.FromUnstructured(u), append(t.Annotations, Annotation{o.Ref(), key, value})
}

func (t *Takeover) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

// Refuse adds a blocker that nobody can accept.
func (t *Takeover) Refuse(format string, args ...any) {
	t.Blockers = append(t.Blockers, Blocker{Message: fmt.Sprintf(format, args...)})
}
