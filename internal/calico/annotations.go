package calico

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/yaml"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
	"github.com/keelson-dev/keelson/internal/lazy"
)

var imageTag = lazy.Regexp(`^\w[\w.-]{0,127}$`)

// readAnnotations takes the settings for which the Installation's schema has no field.
func (c *computation) readAnnotations(annotations map[string]string) {
	path := field.NewPath("metadata", "annotations").Key
	c.appArmorProfile = annotations[operatorv1.AppArmorAnnotation]

	if tag, ok := annotations[operatorv1.CalicoVersionAnnotation]; ok {
		c.Version = tag
		if !imageTag().MatchString(tag) {
			c.refuse(field.Invalid(path(operatorv1.CalicoVersionAnnotation), tag, "must be an image tag, such as "+Version))
		}
	}
	if text, ok := annotations[operatorv1.TyphaReplicasAnnotation]; ok {
		replicas, err := strconv.ParseInt(text, 10, 32)
		c.TyphaReplicas = int32(replicas)
		if err != nil || replicas < 1 {
			c.refuse(field.Invalid(path(operatorv1.TyphaReplicasAnnotation), text, "must be a whole number above 0"))
		}
	}
	c.readEnv(path(operatorv1.CalicoEnvAnnotation), annotations[operatorv1.CalicoEnvAnnotation])
}

func (c *computation) readEnv(path *field.Path, text string) {
	// Values can hold a proxy's password, so neither they nor the parser's message are repeated.
	if yaml.UnmarshalStrict([]byte(text), &c.env) != nil {
		c.refuse(field.Forbidden(path, "must map container names to variables, as in {calico-node: {GOMEMLIMIT: 400MiB}}"))
		return
	}
	var containers []string
	for _, w := range c.workloads() {
		containers = slices.Concat(containers, w.containers, w.initContainers)
	}
	for _, k := range Companions() {
		containers = append(containers, k.component().workload(CompanionSpec{}).containers...)
	}
	for _, container := range sortedKeys(c.env) {
		c.refuse(required(path, container, containers...)...)
		for _, name := range sortedKeys(c.env[container]) {
			c.refuseEach(path, name, validation.IsEnvVarName(name))
		}
	}
}
