package calico

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// keepRelease sees to it that, unless a release is asked for, Calico is never downgraded, and that
// changing hands does not move it to another minor release.
func (c *computation) keepRelease(installation *operatorv1.Installation) {
	node, tag := c.facts.DaemonSets.Get(Namespace, NodeName), installation.Status.CalicoVersion
	running, err := version.ParseGeneric(tag)
	if err != nil || node == nil || metav1.HasAnnotation(installation.ObjectMeta, operatorv1.CalicoVersionAnnotation) {
		return
	}
	ours := version.MustParseGeneric(Version)
	switch newer := running.GreaterThan(ours); {
	case running.Major() == ours.Major() && running.Minor() == ours.Minor():
		if newer && imageTag().MatchString(tag) {
			c.Version = tag
		}
	case newer || !metav1.HasAnnotation(node.ObjectMeta, InheritedAnnotation):
		c.refuse(field.Required(field.NewPath("metadata", "annotations").Key(operatorv1.CalicoVersionAnnotation), fmt.Sprintf(
			"the cluster runs Calico %s, and Keelson's objects are for %s; to move to %[2]s, install its CRDs and set this annotation to %[2]s", tag, Version)))
	}
}
