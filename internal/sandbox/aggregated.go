package sandbox

import (
	"context"
	"encoding/json"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-dev/keelson/internal/object"
)

// aggregatedAPIs lists the APIServices that are behind a Service.
func aggregatedAPIs(ctx context.Context, client kubernetes.Interface) ([]backend, error) {
	var list struct {
		Items []struct {
			Metadata struct{ Name string }
			Spec     clientConfig
		}
	}
	if err := getJSON(ctx, client, "/apis/apiregistration.k8s.io/v1/apiservices", &list); err != nil {
		return nil, err
	}
	var found []backend
	for _, api := range list.Items {
		if api.Spec.Service != nil {
			found = append(found, backend{object.NewRef(object.APIService, "", api.Metadata.Name), api.Spec})
		}
	}
	return found, nil
}

// serveDiscovery answers for an aggregated API that has no resources. Without an answer, an add-on that registers one
// could never be ready, and no namespace could be deleted.
func serveDiscovery(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(metav1.APIResourceList{ // The API server asks again.
		TypeMeta:     metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"},
		GroupVersion: schema.GroupVersion{Group: r.PathValue("group"), Version: r.PathValue("version")}.String(),
	})
}
