package takeover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/program"
)

// settings are those of a controller in a namespace.
type settings struct {
	program.Settings
	namespace string
}

// runtimeNamespace is where Flux's and kraan's controllers look for what names no namespace.
func (s settings) runtimeNamespace() string {
	return cmp.Or(s.Variable("RUNTIME_NAMESPACE"), s.namespace)
}

// unknownMark begins the value $(NAME), which stands for a variable that is secret or cannot be read.
const unknownMark = "$("

func unknown(name string) string { return unknownMark + name + ")" }

// readSettings returns the settings of a Deployment's container, with the variables that the kubelet gives it.
func readSettings(ctx context.Context, c *cluster.Cluster, d *appsv1.Deployment, container *corev1.Container) (settings, error) {
	s := settings{program.Settings{Container: container.DeepCopy()}, d.Namespace}
	s.Container.Env = nil
	set := func(name, value string) {
		s.Container.Env = append(s.Container.Env, corev1.EnvVar{Name: name, Value: value})
	}
	for _, from := range container.EnvFrom {
		source := object.NewRef(object.ConfigMap, d.Namespace, "")
		switch {
		case from.ConfigMapRef != nil:
			source.Name = from.ConfigMapRef.Name
		case from.SecretRef != nil:
			source = object.NewRef(object.Secret, d.Namespace, from.SecretRef.Name)
		default:
			continue
		}
		data, err := readData(ctx, c, source)
		if err != nil {
			return s, err
		}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			if from.SecretRef != nil {
				data[key] = unknown(from.Prefix + key)
			}
			set(from.Prefix+key, data[key])
		}
	}
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		case from == nil:
			set(variable.Name, s.Expand(variable.Value))
		case from.FieldRef != nil:
			set(variable.Name, podField(d, from.FieldRef.FieldPath, unknown(variable.Name)))
		case from.ConfigMapKeyRef != nil:
			data, err := readData(ctx, c, object.NewRef(object.ConfigMap, d.Namespace, from.ConfigMapKeyRef.Name))
			if err != nil {
				return s, err
			}
			if value, found := data[from.ConfigMapKeyRef.Key]; found {
				set(variable.Name, value)
			}
		default:
			set(variable.Name, unknown(variable.Name))
		}
	}
	return s, nil
}

// readData returns the data of a ConfigMap or a Secret, and nothing for one that is missing.
func readData(ctx context.Context, c *cluster.Cluster, ref object.Ref) (map[string]string, error) {
	live, err := c.Fetch(ctx, ref, "")
	if live == nil {
		return nil, err
	}
	var stored struct {
		Data map[string]string `json:"data"`
	}
	err = object.FromUnstructured(live).Decode(&stored)
	return stored.Data, err
}

// podField returns a field of the downward API, or fallback for one that differs from pod to pod.
func podField(d *appsv1.Deployment, path, fallback string) string {
	pod := &d.Spec.Template
	fields := map[string]string{"metadata.namespace": d.Namespace, "spec.serviceAccountName": cmp.Or(pod.Spec.ServiceAccountName, "default")}
	for name, entries := range map[string]map[string]string{"labels": pod.Labels, "annotations": pod.Annotations} {
		for key, value := range entries {
			fields[fmt.Sprintf("metadata.%s['%s']", name, key)] = value
		}
	}
	if value, found := fields[path]; found {
		return value
	}
	return fallback
}

func isUnknown(text string) bool { return strings.Contains(text, unknownMark) }
