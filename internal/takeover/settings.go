package takeover

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// settings reads how a controller is set up from its container, whose variables readSettings has resolved.
type settings struct {
	container *corev1.Container
	namespace string
}

// values returns every value of a flag. A switch never takes the next argument.
func (s settings) values(name string, isSwitch bool) (values []string) {
	args := slices.Concat(s.container.Command, s.container.Args)
	for i, arg := range args {
		given, value, joined := strings.Cut(arg, "=")
		switch {
		case given != "--"+name && given != "-"+name:
			continue
		case joined:
		case isSwitch:
			value = "true"
		case i+1 < len(args):
			value = args[i+1]
		}
		values = append(values, s.expand(value))
	}
	return values
}

// expand replaces $(NAME) as the kubelet does.
func (s settings) expand(value string) string {
	for _, variable := range s.container.Env {
		value = strings.ReplaceAll(value, "$("+variable.Name+")", s.variable(variable.Name))
	}
	return value
}

func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

func (s settings) flag(name string) string { return last(s.values(name, false)) }

func (s settings) switchedOn(name string) bool {
	on, _ := strconv.ParseBool(last(s.values(name, true))) // The controller would not start with another value.
	return on
}

// gate returns the state of a feature gate.
func (s settings) gate(name string, byDefault bool) bool {
	for pair := range strings.SplitSeq(strings.Join(s.values("feature-gates", false), ","), ",") {
		key, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if on, err := strconv.ParseBool(value); key == name && err == nil {
			byDefault = on
		}
	}
	return byDefault
}

// variable returns the last value of that name.
func (s settings) variable(name string) (value string) {
	for _, variable := range s.container.Env {
		if variable.Name == name {
			value = variable.Value
		}
	}
	return value
}

// runtimeNamespace is where Flux's and kraan's controllers look for what names no namespace.
func (s settings) runtimeNamespace() string {
	return cmp.Or(s.variable("RUNTIME_NAMESPACE"), s.namespace)
}

// olderThan goes by the image's tag. An image without a version counts as current.
func (s settings) olderThan(release string) bool {
	image, _, _ := strings.Cut(s.container.Image, "@")
	_, tag, _ := strings.Cut(path.Base(image), ":")
	have, err := version.ParseGeneric(tag)
	return err == nil && have.LessThan(version.MustParseGeneric(release))
}
