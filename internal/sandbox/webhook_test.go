package sandbox_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// Every address here is on loopback, so that a broken proxy cannot make this test dial out. The errors show that both
// kinds of call pass through the proxy; TestLoopbackAddress covers what it refuses.
func TestWebhookCalls(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			t.Error(err)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Result: &metav1.Status{Message: "denied by the test"}}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(review)
	}))
	defer server.Close()
	closed := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	closed.Close()
	closedPort := int32(closed.Addr().(*net.TCPAddr).Port)

	for name, tc := range map[string]struct {
		target registrationv1.WebhookClientConfig
		want   string
	}{
		"by URL": {registrationv1.WebhookClientConfig{
			URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		}, "denied by the test"},
		"by URL, closed":     {registrationv1.WebhookClientConfig{URL: new("https://" + closed.Addr().String())}, "proxy error"},
		"by Service, closed": {registrationv1.WebhookClientConfig{Service: &registrationv1.ServiceReference{Name: app.Name, Port: &closedPort}}, "proxy error"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, ctx := sandboxtest.Shared(t), t.Context()
			namespace := cluster.Namespace(t)
			if tc.target.Service != nil {
				tc.target.Service.Namespace = namespace
				must.Get(cluster.Client.CoreV1().Services(namespace).Create(ctx, &corev1.Service{
					ObjectMeta: app, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"},
				}, create))
			}
			must.Get(cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Create(ctx, secretWebhook(namespace, tc.target), create))

			sandboxtest.Eventually(t, func() error {
				_, err := cluster.Client.CoreV1().Secrets(namespace).Create(ctx, &corev1.Secret{ObjectMeta: app},
					metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
				if got := fmt.Sprint(err); !strings.Contains(got, tc.want) {
					return fmt.Errorf("got %s, want %q", got, tc.want)
				}
				return nil
			})
		})
	}
}

// secretWebhook sends the creation of Secrets in one namespace to a target.
func secretWebhook(namespace string, target registrationv1.WebhookClientConfig) *registrationv1.ValidatingWebhookConfiguration {
	return &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: namespace},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name:                    "test.example.com",
			ClientConfig:            target,
			NamespaceSelector:       &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}},
			}},
		}},
	}
}
