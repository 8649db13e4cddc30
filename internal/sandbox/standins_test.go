package sandbox_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestHasStandIns(t *testing.T) {
	const extension = "\n    extensions: [{name: keelson.dev/stand-ins, extension: {enabled: true}}]"
	for cluster, want := range map[string]bool{
		"https://127.0.0.1:6443" + extension:            true,
		"https://[::1]:6443" + extension:                true,
		"https://localhost" + extension:                 true,
		"https://127.0.0.1:6443":                        false,
		"https://192.0.2.1:6443" + extension:            false,
		"https://localhost.example.com" + extension:     false,
		"https://127.0.0.1@cluster.example" + extension: false,
		"https://127.0.0.1:not-a-port" + extension:      false,
	} {
		config := must.Get(clientcmd.Load([]byte("clusters:\n- name: c\n  cluster:\n    server: " + cluster)))
		if got := sandbox.HasStandIns(config.Clusters["c"]); got != want {
			t.Errorf("%s: got %t, want %t", cluster, got, want)
		}
	}
	if sandbox.HasStandIns(nil) || sandbox.HasStandIns(&clientcmdapi.Cluster{}) {
		t.Error("no cluster has stand-ins")
	}
}

func TestStandIns(t *testing.T) {
	t.Parallel()
	cluster, ctx := sandboxtest.New(t, sandboxtest.WithStandIns(), sandboxtest.WithNodes(2)), t.Context()
	kubectl := func(args string) (string, error) {
		output, err := cluster.Command("kubectl", strings.Fields(args)...).Output()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			err = fmt.Errorf("kubectl %s: %s", args, exit.Stderr)
		}
		return string(output), err
	}
	run := func(args string) {
		t.Helper()
		if _, err := kubectl(args); err != nil {
			t.Fatal(err)
		}
	}
	await := func(args, want string) {
		t.Helper()
		sandboxtest.Eventually(t, func() error {
			got, err := kubectl(args)
			if !strings.Contains(fmt.Sprint(got, err), want) {
				return fmt.Errorf("%s: got %q, %w; want %q", args, got, err, want)
			}
			return nil
		})
	}

	if !sandbox.HasStandIns(must.Get(clientcmd.LoadFromFile(cluster.Kubeconfig)).Clusters["keelson-sandbox"]) {
		t.Error("the kubeconfig is not marked")
	}
	// The API "own" has its certificate in a Secret. No Secret has one for "foreign", so its discovery fails.
	own := must.Get(pki.SelfSign(pki.Profile{CommonName: "own", DNSNames: []string{"own.default.svc"}, CA: true, Lifetime: time.Hour}, time.Now()))
	must.Get(cluster.Client.CoreV1().Secrets("default").Create(ctx, &corev1.Secret{
		ObjectMeta: app, Data: map[string][]byte{corev1.TLSCertKey: own.Cert, corev1.TLSPrivateKeyKey: own.Key},
	}, create))
	local := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the API server reached a local port") }))
	defer local.Close()
	apply := cluster.Command("kubectl", "create", "--validate=false", "--filename=-")
	apply.Stdin = strings.NewReader(strings.NewReplacer(
		"$CA", base64.StdEncoding.EncodeToString(own.Cert), "$LOCAL", local.Listener.Addr().String(),
	).Replace(string(must.Get(os.ReadFile("testdata/stand-ins.yaml")))))
	if output, err := apply.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}

	// Aggregated APIs. The namespace goes first, because its controller waits five seconds.
	const available = ` -o jsonpath={.status.conditions[0].status}`
	await("get apiservice v1.foreign.example.com"+available, "True")
	run("delete namespace doomed --wait=false")
	for _, group := range []string{"own.example.com", "minted.example.com"} {
		await("get apiservice v1."+group+available, "True")
		await("get --raw /apis/"+group+"/v1", `"groupVersion":"`+group+`/v1"`)
	}

	// Admission: the webhooks would refuse both, and the policy refuses one.
	run("create configmap allowed")
	await("create configmap forbidden --dry-run=server", "refused by the policy")

	// Conversion.
	run("create --validate=false --filename=testdata/widget.yaml")
	await("get --raw /apis/example.com/v2/widgets/one", `"apiVersion":"example.com/v2"`)
	await("get --raw /apis/example.com/v2/widgets/one", `"size":9007199254740993`)
	await("get --raw /apis/example.com/v2/gadgets/one", "reaches only its stand-ins")

	// Storage, load balancers and placement.
	await("get statefulset db -o jsonpath={.status.readyReplicas}", "1")
	await("get pvc unused -o jsonpath={.status.phase}", "Bound")
	run(`patch pvc data-db-0 --patch {"spec":{"resources":{"requests":{"storage":"2Gi"}}}}`)
	await("get pvc data-db-0 -o jsonpath={.status.capacity.storage}", "2Gi")
	await("get service minted -o jsonpath={.status.loadBalancer.ingress[0].ip}", "198.19.")
	await("get deployment spread -o jsonpath={.status.readyReplicas}", "3")
	await("get job gpu -o jsonpath={.status.succeeded}", "1")
	await("get pod claimless -o jsonpath={.status.conditions[0].message}", `"absent" not found`)
	sandboxtest.Eventually(t, func() error {
		if _, err := cluster.Client.CoreV1().Namespaces().Get(ctx, "doomed", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("the namespace is still there"), err)
		}
		return nil
	})
	if pod := must.Get(cluster.Client.CoreV1().Pods("default").Get(ctx, "claimless", get)); pod.Spec.NodeName != "" {
		t.Errorf("a pod without its claim is on %s", pod.Spec.NodeName)
	}

	var got []string
	for _, assumption := range must.Get(cluster.Assumptions(ctx)) {
		got = append(got, assumption.Object.String()+" "+assumption.Message)
	}
	if err := equal(got, []string{
		"APIService v1.foreign.example.com serves no resources, because no pod can serve it",
		"APIService v1.minted.example.com serves no resources, because no pod can serve it",
		"APIService v1.own.example.com serves no resources, because no pod can serve it",
		"CustomResourceDefinition widgets.example.com converts objects by changing only their apiVersion, because no pod can serve its webhook",
		"Deployment default/spread is scheduled although no node of the sandbox satisfies its pod affinity or anti-affinity",
		"Job default/gpu gets stand-ins for its ephemeral volumes, because no storage is provisioned",
		"Job default/gpu is scheduled although no node of the sandbox satisfies its request for extended resources",
		"MutatingWebhookConfiguration closed is bypassed, because no pod can serve it",
		"PersistentVolumeClaim default/data-db-0 is bound to a stand-in volume, because no storage is provisioned",
		"PersistentVolumeClaim default/data-db-0 is expanded, whether or not its storage class allows that",
		"PersistentVolumeClaim default/unused is bound to a stand-in volume, because no storage is provisioned",
		"Service default/minted is given an address, although there is no load balancer",
		"StatefulSet default/db is scheduled although no node of the sandbox satisfies its node selector or node affinity",
		"ValidatingWebhookConfiguration closed is bypassed, because no pod can serve it",
	}); err != nil {
		t.Error(err)
	}
}
