package kcm

import (
	"maps"
	"slices"
)

// A Schema says which keys a configuration has, and of what shape.
type Schema struct {
	APIVersion, Kind string
	fields           fields
}

// ControllerManager is the schema of kube-controller-manager's configuration.
var ControllerManager = Schema{"kubecontrolplane.config.openshift.io/v1", "KubeControllerManagerConfig", fields{
	ArgumentsKey:         mapOf{flagValues},
	"serviceServingCert": fields{"certFile": text},
	"projectConfig":      fields{"defaultNodeSelector": text},
}}

var imageTemplate = fields{"format": text, "latest": boolean}

// PolicyController is the schema of the configuration of OpenShift's cluster-policy-controller.
var PolicyController = Schema{"openshiftcontrolplane.config.openshift.io/v1", "OpenShiftControllerManagerConfig", fields{
	"servingInfo": fields{
		"bindAddress": text, "bindNetwork": text, "certFile": text, "keyFile": text, "clientCA": text, "namedCertificates": list,
		"minTLSVersion": text, "cipherSuites": texts, "maxRequestsInFlight": integer, "requestTimeoutSeconds": integer,
	},
	"leaderElection":     fields{"disable": boolean, "namespace": text, "name": text, "leaseDuration": text, "renewDeadline": text, "retryPeriod": text},
	"controllers":        texts,
	"featureGates":       texts,
	"resourceQuota":      fields{"concurrentSyncs": integer, "syncPeriod": text, "minResyncPeriod": text},
	"serviceServingCert": fields{"signer": fields{"certFile": text, "keyFile": text}},
	"deployer":           fields{"imageTemplateFormat": imageTemplate},
	"build":              fields{"imageTemplateFormat": imageTemplate, "additionalTrustedCA": text, "buildDefaults": anyObject, "buildOverrides": anyObject},
	"serviceAccount":     fields{"managedNames": texts},
	"dockerPullSecret":   fields{"registryURLs": texts, "internalRegistryHostname": text},
	"network":            fields{"networkPluginName": text, "clusterNetworks": list, "serviceNetworkCIDR": text, "vxlanPort": integer},
	"ingress":            fields{"ingressIPNetworkCIDR": text},
	"imageImport":        fields{"maxScheduledImageImportsPerMinute": integer, "disableScheduledImport": boolean, "scheduledImageImportMinimumIntervalSeconds": integer},
	"securityAllocator":  fields{"uidAllocatorRange": text, "mcsAllocatorRange": text, "mcsLabelsPerProject": integer},
}}

func (s Schema) root() fields {
	root := fields{"apiVersion": text, "kind": text}
	maps.Copy(root, s.fields)
	return root
}

// Dropped returns the paths of the keys of a configuration that none of the schemas has.
func Dropped(config Config, schemas ...Schema) [][]string {
	var roots []shape
	for _, schema := range schemas {
		roots = append(roots, schema.root())
	}
	return dropped(map[string]any(config), nil, roots)
}

func dropped(value any, path []string, shapes []shape) (paths [][]string) {
	content, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(content)) {
		var below []shape
		for _, s := range shapes {
			known, closed := s.(fields)
			if !closed {
				return nil
			} else if known[key] != nil {
				below = append(below, known[key])
			}
		}
		at := append(slices.Clip(path), key)
		if len(below) == 0 {
			paths = append(paths, at)
		} else {
			paths = append(paths, dropped(content[key], at, below)...)
		}
	}
	return paths
}

type misfit struct {
	path []string
	text string
}

// A shape returns a value without the keys that it does not know.
type shape interface {
	cut(value any, path []string) (any, *misfit)
}

type (
	fields map[string]shape
	mapOf  struct{ values shape }
	leaf   struct {
		name     string
		fits     func(any) bool
		required bool
	}
)

var (
	text      = leaf{name: "a string", fits: is[string]}
	boolean   = leaf{name: "true or false", fits: is[bool]}
	integer   = leaf{name: "a whole number", fits: is[int64]}
	list      = leaf{name: "a list", fits: is[[]any]}
	anyObject = leaf{name: "an object", fits: is[map[string]any]}
	texts     = leaf{name: "a list of strings", fits: isTexts}

	flagValues = leaf{name: `a list of strings, such as ["50"], or [] to remove the flag`, fits: isTexts, required: true}
)

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func isTexts(value any) bool {
	items, ok := value.([]any)
	return ok && !slices.ContainsFunc(items, func(item any) bool { return !is[string](item) })
}

func (l leaf) cut(value any, path []string) (any, *misfit) {
	if l.fits(value) || (value == nil && !l.required) {
		return value, nil
	}
	return nil, &misfit{path, "must be " + l.name}
}

func (f fields) cut(value any, path []string) (any, *misfit) {
	return cutMap(value, path, func(key string) shape { return f[key] })
}

func (m mapOf) cut(value any, path []string) (any, *misfit) {
	return cutMap(value, path, func(string) shape { return m.values })
}

func cutMap(value any, path []string, shapeOf func(key string) shape) (any, *misfit) {
	content, ok := value.(map[string]any)
	if !ok {
		return anyObject.cut(value, path)
	}
	kept := map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(content)) {
		if s := shapeOf(key); s != nil {
			var problem *misfit
			if kept[key], problem = s.cut(content[key], append(slices.Clip(path), key)); problem != nil {
				return nil, problem
			}
		}
	}
	return kept, nil
}
