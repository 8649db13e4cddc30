package helmchart_test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// webhook guards the writes of Services, and fails closed.
func webhook(name, clientConfig, selector string) string {
	return fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: NAMESPACE-%[1]s}
webhooks:
- name: %[1]s.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 30
  clientConfig: {%[2]s}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [services]}]
  %[3]s`, name, clientConfig, selector)
}

// stallServices admits Services with the label "stall". Once given a channel, it closes that at
// the next real write, and leaves this write hanging.
func (s *site) stallServices() *atomic.Pointer[chan struct{}] {
	var next atomic.Pointer[chan struct{}]
	var called atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		called.Store(true)
		if !*review.Request.DryRun {
			if arrived := next.Swap(nil); arrived != nil {
				close(*arrived)
				<-r.Context().Done()
			}
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		_ = json.NewEncoder(w).Encode(review)
	}))
	s.t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	s.Create(webhook("stall", fmt.Sprintf("url: %q, caBundle: %s", server.URL, ca), "objectSelector: {matchExpressions: [{key: stall, operator: Exists}]}"))
	probe := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "probe", Labels: map[string]string{"stall": ""}}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	sandboxtest.Eventually(s.t, func() error {
		_, err := s.Cluster.Client.CoreV1().Services(s.Namespace).Create(s.t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if !called.Load() {
			return errors.Join(errors.New("the webhook is not in force"), err)
		}
		return nil
	})
	return &next
}
