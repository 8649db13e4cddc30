// Package program reads how a program is set up from the container that runs it.
package program

import (
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
)

// Settings are the flags, variables and version of a container's program. Only variables with a literal value count.
type Settings struct {
	Container *corev1.Container
}

// values returns every value of a flag. A switch never takes the next argument.
func (s Settings) values(name string, isSwitch bool) (values []string) {
	args := slices.Concat(s.Container.Command, s.Container.Args)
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
		values = append(values, s.Expand(value))
	}
	return values
}

// Expand replaces $(NAME) as the kubelet does.
func (s Settings) Expand(value string) string {
	for _, variable := range s.Container.Env {
		value = strings.ReplaceAll(value, "$("+variable.Name+")", s.Variable(variable.Name))
	}
	return value
}

func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// Flag returns the last value of a flag, or "".
func (s Settings) Flag(name string) string { return last(s.values(name, false)) }

// SwitchedOn reports whether a boolean flag is true.
func (s Settings) SwitchedOn(name string) bool {
	on, _ := strconv.ParseBool(last(s.values(name, true))) // The program would not start with another value.
	return on
}

// Gate returns the state of a feature gate.
func (s Settings) Gate(name string, byDefault bool) bool {
	for pair := range strings.SplitSeq(strings.Join(s.values("feature-gates", false), ","), ",") {
		key, value, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if on, err := strconv.ParseBool(value); key == name && err == nil {
			byDefault = on
		}
	}
	return byDefault
}

// Variable returns the last value of that name.
func (s Settings) Variable(name string) (value string) {
	for _, variable := range s.Container.Env {
		if variable.Name == name {
			value = variable.Value
		}
	}
	return value
}

// OlderThan goes by the image's tag. An image without a version counts as current.
func (s Settings) OlderThan(release string) bool {
	image, _, _ := strings.Cut(s.Container.Image, "@")
	_, tag, _ := strings.Cut(path.Base(image), ":")
	have, err := version.ParseGeneric(tag)
	return err == nil && have.LessThan(version.MustParseGeneric(release))
}
