package api_test

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
)

// The types work with any client-go or controller-runtime client that is given the scheme.
func Example() {
	scheme := runtime.NewScheme()
	if err := helmv1.AddToScheme(scheme); err != nil {
		panic(err)
	}
	decoded, _, err := serializer.NewCodecFactory(scheme).UniversalDeserializer().Decode([]byte(`
apiVersion: helm.cattle.io/v1
kind: HelmChart
metadata: {name: ingress, namespace: kube-system}
spec: {chart: ingress, version: 1.0.0}`), nil, nil)
	if err != nil {
		panic(err)
	}

	original := decoded.(*helmv1.HelmChart)
	next := original.DeepCopy()
	next.Spec.Version = "1.1.0"
	next.Annotations = map[string]string{keelsonv1.AnnotationDependsOn: "cert-manager"}
	fmt.Println(original.Spec.Version, next.Spec.Version, next.Annotations)
	// Output: 1.0.0 1.1.0 map[keelson.dev/depends-on:cert-manager]
}
