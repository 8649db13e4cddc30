package sandbox

import (
	"context"
	"encoding/json"
	"net/http"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-dev/keelson/internal/object"
)

// conversionWebhooks lists the CRDs whose conversion webhook is behind a Service.
func conversionWebhooks(ctx context.Context, client kubernetes.Interface) ([]backend, error) {
	// The full type would also decode every schema.
	var list struct {
		Items []struct {
			Metadata struct{ Name string }
			Spec     struct {
				Conversion struct {
					Webhook struct{ ClientConfig clientConfig }
				}
			}
		}
	}
	if err := getJSON(ctx, client, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &list); err != nil {
		return nil, err
	}
	var found []backend
	for _, crd := range list.Items {
		if config := crd.Spec.Conversion.Webhook.ClientConfig; config.Service != nil {
			found = append(found, backend{object.NewRef(object.CRD, "", crd.Metadata.Name), config})
		}
	}
	return found, nil
}

// serveConversion changes only the apiVersion of each object. A review of v1beta1 has the same fields as one of v1.
func serveConversion(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "the sandbox answers only a ConversionReview", http.StatusBadRequest)
		return
	}
	response := &apiextensionsv1.ConversionResponse{UID: review.Request.UID, Result: metav1.Status{Status: metav1.StatusSuccess}}
	for _, raw := range review.Request.Objects {
		var converted unstructured.Unstructured
		if err := converted.UnmarshalJSON(raw.Raw); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		converted.SetAPIVersion(review.Request.DesiredAPIVersion)
		response.ConvertedObjects = append(response.ConvertedObjects, runtime.RawExtension{Object: &converted})
	}
	w.Header().Set("Content-Type", "application/json")
	// The API server reports an answer that is cut short.
	_ = json.NewEncoder(w).Encode(apiextensionsv1.ConversionReview{TypeMeta: review.TypeMeta, Response: response})
}
