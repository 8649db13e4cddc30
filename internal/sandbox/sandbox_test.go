package sandbox_test

import (
	"errors"
	"fmt"
	"io"
	"net/http/httptrace"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { os.Exit(sandboxtest.Main(m)) }

var (
	create = metav1.CreateOptions{}
	get    = metav1.GetOptions{}
	app    = metav1.ObjectMeta{Name: "app", Labels: map[string]string{"app": "app"}}
)

func podTemplate(restart corev1.RestartPolicy) corev1.PodTemplateSpec {
	const image = "registry.example.com/app:1"
	return corev1.PodTemplateSpec{ObjectMeta: *app.DeepCopy(), Spec: corev1.PodSpec{
		RestartPolicy: restart,
		NodeSelector:  map[string]string{corev1.LabelOSStable: "linux"},
		InitContainers: []corev1.Container{
			{Name: "init", Image: image},
			{Name: "sidecar", Image: image, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
		},
		Containers: []corev1.Container{{Name: "app", Image: image}},
	}}
}

func equal[T any](got, want T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("(-want +got):\n%s", diff)
	}
	return nil
}

func TestWorkloads(t *testing.T) {
	t.Parallel()
	cluster, ctx := sandboxtest.Shared(t), t.Context()
	namespace := cluster.Namespace(t)
	deployments, daemonSets := cluster.Client.AppsV1().Deployments(namespace), cluster.Client.AppsV1().DaemonSets(namespace)
	jobs, pods := cluster.Client.BatchV1().Jobs(namespace), cluster.Client.CoreV1().Pods(namespace)

	selector, template := &metav1.LabelSelector{MatchLabels: app.Labels}, podTemplate(corev1.RestartPolicyAlways)
	must.Get(deployments.Create(ctx, &appsv1.Deployment{ObjectMeta: app, Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(2)), Selector: selector, Template: template,
	}}, create))
	must.Get(daemonSets.Create(ctx, &appsv1.DaemonSet{ObjectMeta: app, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}, create))
	must.Get(jobs.Create(ctx, &batchv1.Job{ObjectMeta: app, Spec: batchv1.JobSpec{Template: podTemplate(corev1.RestartPolicyOnFailure)}}, create))

	sandboxtest.Eventually(t, func() error {
		return equal(map[string]int32{
			"Deployment": must.Get(deployments.Get(ctx, app.Name, get)).Status.AvailableReplicas,
			"DaemonSet":  must.Get(daemonSets.Get(ctx, app.Name, get)).Status.NumberAvailable,
			"Job":        must.Get(jobs.Get(ctx, app.Name, get)).Status.Succeeded,
		}, map[string]int32{"Deployment": 2, "DaemonSet": sandbox.DefaultNodes, "Job": 1})
	})

	cascade := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	for _, err := range []error{
		deployments.Delete(ctx, app.Name, cascade), daemonSets.Delete(ctx, app.Name, cascade), jobs.Delete(ctx, app.Name, cascade),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	sandboxtest.Eventually(t, func() error { return equal(len(must.Get(pods.List(ctx, metav1.ListOptions{})).Items), 0) })
}

// summary is a pod's phase, readiness and container state.
func summary(pod *corev1.Pod) string {
	words := []string{string(pod.Status.Phase)}
	if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	}) {
		words = append(words, "ready")
	}
	for _, container := range pod.Status.ContainerStatuses {
		switch state := container.State; {
		case state.Waiting != nil:
			words = append(words, state.Waiting.Reason)
		case state.Terminated != nil:
			words = append(words, fmt.Sprintf("exit %d %q", state.Terminated.ExitCode, state.Terminated.Message))
		}
	}
	return strings.Join(words, " ")
}

func TestSimulations(t *testing.T) {
	t.Parallel()
	const ready, succeeded = "Running ready", `Succeeded exit 0 ""`
	for _, tc := range []struct {
		label   string
		restart corev1.RestartPolicy
		want    string
		// wantAfter is the state once the label is removed.
		wantAfter string
	}{
		{sandbox.SimulateHold, corev1.RestartPolicyAlways, "Running", ready},
		{sandbox.SimulateHold, corev1.RestartPolicyNever, "Running", succeeded},
		{sandbox.SimulateFail, corev1.RestartPolicyNever, `Failed exit 1 "simulated failure"`, `Failed exit 1 "simulated failure"`},
		{sandbox.SimulateFail, corev1.RestartPolicyAlways, "Running CrashLoopBackOff", ready},
		{sandbox.SimulateImagePull, corev1.RestartPolicyAlways, "Pending ImagePullBackOff", ready},
		{sandbox.SimulateImagePull, corev1.RestartPolicyNever, "Pending ImagePullBackOff", succeeded},
		{sandbox.SimulateCrashLoop, corev1.RestartPolicyOnFailure, "Running CrashLoopBackOff", succeeded},
		{"unknown", corev1.RestartPolicyAlways, ready, ready},
	} {
		t.Run(tc.label+" "+string(tc.restart), func(t *testing.T) {
			cluster, ctx := sandboxtest.Shared(t), t.Context()
			pods := cluster.Client.CoreV1().Pods(cluster.Namespace(t))
			relabel := func(value string) {
				patch := fmt.Appendf(nil, `{"metadata": {"labels": {%q: %s}}}`, sandbox.SimulateLabel, value)
				must.Get(pods.Patch(ctx, app.Name, types.MergePatchType, patch, metav1.PatchOptions{}))
			}
			await := func(want string) {
				t.Helper()
				sandboxtest.Eventually(t, func() error { return equal(summary(must.Get(pods.Get(ctx, app.Name, get))), want) })
			}

			template := podTemplate(tc.restart)
			template.Labels[sandbox.SimulateLabel] = tc.label
			must.Get(pods.Create(ctx, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, create))
			await(tc.want)
			relabel("null")
			await(tc.wantAfter)
			if tc.wantAfter == ready {
				relabel(`"` + tc.label + `"`)
				await(tc.want)
			}
		})
	}
}

func TestPrivateCluster(t *testing.T) {
	t.Parallel()
	cluster, ctx := sandboxtest.New(t, sandboxtest.WithNodes(1), sandboxtest.WithLoadBalancers()), t.Context()

	if nodes := must.Get(cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})).Items; len(nodes) != 1 {
		t.Errorf("got %d nodes, want 1", len(nodes))
	}
	if !strings.HasPrefix(cluster.Version, "v1.") {
		t.Errorf("the server reports version %q", cluster.Version)
	}

	services := cluster.Client.CoreV1().Services("default")
	must.Get(services.Create(ctx, &corev1.Service{ObjectMeta: app, Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, ClusterIP: "10.96.0.80", Ports: []corev1.ServicePort{{Port: 80}},
	}}, create))
	sandboxtest.Eventually(t, func() error {
		ingress := must.Get(services.Get(ctx, app.Name, get)).Status.LoadBalancer.Ingress
		return equal(len(ingress) == 1 && ingress[0].IP == "198.19.0.80", true)
	})

	// The controller manager and kwok have been busy, and none of that may show.
	for _, request := range cluster.RequestsSince(t, sandboxtest.Mark{}) {
		if request.UserAgent != sandboxtest.UserAgent {
			t.Errorf("the audit log has %s from %s", request, request.UserAgent)
		}
	}
}

func TestAuditLog(t *testing.T) {
	cluster, ctx := sandboxtest.Shared(t), t.Context()
	namespace := cluster.Namespace(t)
	configMaps := cluster.Client.CoreV1().ConfigMaps(namespace)
	dryRun := []string{metav1.DryRunAll}

	mark := cluster.Mark(t)
	must.Get(configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: app}, metav1.CreateOptions{DryRun: dryRun}))
	must.Get(configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: app}, create))
	must.Get(configMaps.Watch(ctx, metav1.ListOptions{})).Stop()
	if err := configMaps.Delete(ctx, app.Name, metav1.DeleteOptions{DryRun: dryRun}); err != nil {
		t.Fatal(err)
	}
	if _, err := cluster.Client.AppsV1().Deployments(namespace).GetScale(ctx, app.Name, get); !apierrors.IsNotFound(err) {
		t.Fatalf("got %v, want not found", err)
	}

	want := []sandbox.Request{
		{Verb: "create", Resource: "configmaps", Name: "app", DryRun: true, Code: 201},
		{Verb: "create", Resource: "configmaps", Name: "app", Code: 201},
		{Verb: "watch", Resource: "configmaps", Code: 200},
		{Verb: "delete", Resource: "configmaps", Name: "app", DryRun: true, Code: 200},
		{Verb: "get", Group: "apps", Resource: "deployments", Subresource: "scale", Name: "app", Code: 404},
	}
	for i := range want {
		want[i].Namespace, want[i].User, want[i].UserAgent = namespace, sandbox.AdminUser, sandboxtest.UserAgent
	}
	got := cluster.RequestsSince(t, mark)
	var writes []bool
	for i := range got {
		got[i].URI, got[i].Received = "", time.Time{}
		writes = append(writes, got[i].IsWrite())
	}
	if err := equal(got, want); err != nil {
		t.Error(err)
	}
	if err := equal(writes, []bool{false, true, false, false, false}); err != nil {
		t.Error(err)
	}
}

func TestARequestThatOutlastsAMarkIsBeforeIt(t *testing.T) {
	cluster := sandboxtest.Shared(t)
	namespace := cluster.Namespace(t)
	body, rest := io.Pipe()
	begun, ended := make(chan struct{}), make(chan error, 1)
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got100Continue: func() { close(begun) }})

	before := cluster.Mark(t)
	go func() {
		ended <- cluster.Client.CoreV1().RESTClient().Post().Namespace(namespace).Resource("configmaps").
			SetHeader("Content-Type", "application/json").SetHeader("Expect", "100-continue").Body(body).Do(ctx).Error()
	}()
	select {
	case <-begun:
	case err := <-ended:
		t.Fatalf("the request has ended without its body: %v", err)
	}
	during := cluster.Mark(t)
	must.Get(io.WriteString(rest, `{"metadata": {"name": "app"}}`))
	if err := errors.Join(rest.Close(), <-ended); err != nil {
		t.Fatal(err)
	}

	if got := cluster.RequestsSince(t, before); len(got) != 1 {
		t.Errorf("since before it began: got %v, want the one request", got)
	}
	if got := cluster.RequestsSince(t, during); len(got) != 0 {
		t.Errorf("since it began: got %v, want none", got)
	}
}
