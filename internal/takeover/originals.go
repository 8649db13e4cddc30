package takeover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keelson-dev/keelson/internal/flux"
)

// original is a product that Keelson can replace.
type original struct {
	// controllers come in the order in which they are stopped: first those that would start the others again.
	controllers []*controller
	// inspect adds what is particular to the product, once its controllers and objects are known.
	inspect func(*Takeover, context.Context) error
}

// controller is one program of an original.
type controller struct {
	name string
	// api is Keelson's name for what it serves. Its front end knows the evidence of the controller.
	api string
	// flags returns the flags of `keelson run` that keep its behaviour.
	flags func(settings) []string
}

var (
	k3sController    = &controller{name: "helm-controller", api: "helmchart", flags: k3sFlags}
	kraanController  = &controller{name: "kraan-controller", api: "addonslayer"}
	tigeraController = &controller{name: "tigera-operator", api: "installation"}

	klusterletController = &controller{name: "klusterlet-addon-controller", api: "klusterlet", flags: klusterletFlags}

	fluxOperator        = &controller{name: "flux-operator", api: flux.ResourceSetAPI, flags: lockdownFlags}
	kustomizeController = &controller{name: "kustomize-controller", api: "kustomization", flags: kustomizeFlags}
	sourceWatcher       = &controller{name: "source-watcher", api: "artifactgenerator", flags: eventFlags}
	helmController      = &controller{name: "helm-controller", api: "helmrelease", flags: helmFlags}
	sourceController    = &controller{name: "source-controller", api: "source", flags: sourceFlags}
)

var originals = map[string]original{
	"k3s":    {[]*controller{k3sController}, (*Takeover).inspectK3s},
	"kraan":  {[]*controller{kraanController, helmController, sourceController}, (*Takeover).inspectKraan},
	"flux":   {[]*controller{fluxOperator, kustomizeController, sourceWatcher, helmController, sourceController}, (*Takeover).inspectFlux},
	"tigera": {[]*controller{tigeraController}, (*Takeover).inspectTigera},

	"klusterlet": {[]*controller{klusterletController}, (*Takeover).inspectKlusterlet},
}

// Originals names what can be taken over.
func Originals() []string { return slices.Sorted(maps.Keys(originals)) }

func (o original) check(keep []string) error {
	var names []string
	for _, c := range o.controllers {
		names = append(names, c.name)
	}
	for _, name := range keep {
		if !slices.Contains(names, name) {
			return fmt.Errorf("cannot keep %q; the controllers are %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}
