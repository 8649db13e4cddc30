package kubeadm

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
)

// A world plays a cluster to the planner, with a clock that stands still.
type world struct {
	Facts
	t    *testing.T
	want Wanted
	now  time.Time
	step Step
	// refuse, if set, gives the reason for which an order fails, or "".
	refuse func(Order) string
	serial int
}

// newWorld has a node for each letter. The first leads.
func newWorld(t *testing.T, letters string) *world {
	w := &world{t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), want: Want(kcm.Spec{}, nil, "keelson:1", len(letters))}
	for _, letter := range letters {
		w.join(string(letter))
	}
	w.Leader = letters[:1] + "_1"
	return w
}

func (w *world) join(name string) {
	w.Nodes = append(w.Nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}})
	w.restart(ControllerManager, name, "")
	w.restart(APIServer, name, "")
}

// restart replaces a mirror pod. Marks is the digest of the settings, or the API server's client CA.
func (w *world) restart(program, node, marks string) {
	w.serial++
	w.Mirrors = slices.DeleteFunc(w.Mirrors, func(pod corev1.Pod) bool { return pod.Name == program+"-"+node })
	w.Mirrors = append(w.Mirrors, corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: program + "-" + node, UID: types.UID(fmt.Sprint(w.serial)), CreationTimestamp: metav1.NewTime(w.now),
			Annotations: map[string]string{corev1.MirrorPodAnnotationKey: "x", SettingsAnnotation: marks},
		},
		Spec:   corev1.PodSpec{Containers: []corev1.Container{{Name: program, Command: []string{program, "--client-ca-file=" + marks}}}},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	})
}

func (w *world) setFlags(node string, args ...string) {
	w.mirror(ControllerManager, node).Spec.Containers[0].Args = args
}

func (w *world) crash(node string) { w.mirror(ControllerManager, node).Status.Conditions = nil }

func (w *world) setReachable(index int, reachable bool) {
	w.Nodes[index].Status.Conditions = nil
	if !reachable {
		w.Nodes[index].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	}
}

func (w *world) ask(value string) { w.want.Settings.Flags = kcm.Flags{"flag": {value}} }

// plan stores steps until one changes nothing, and returns its job.
func (w *world) plan() *Job {
	w.t.Helper()
	for range 6 {
		w.step = must.Get(Plan(w.want, &w.Facts, w.now))
		before := fmt.Sprint(w.Ledger, len(w.Status.NodeStatuses))
		w.Ledger, w.Status.NodeStatuses = w.step.Ledger.String(), nil
		w.ClusterConfiguration = cmp.Or(w.step.ClusterConfiguration, w.ClusterConfiguration)
		for _, node := range w.step.Ledger.Nodes {
			w.Status.NodeStatuses = append(w.Status.NodeStatuses, openshiftv1.NodeStatus{NodeName: node.NodeName})
		}
		if pair := w.step.NewSigner; pair != nil {
			w.Signer = &corev1.Secret{Data: map[string][]byte{corev1.TLSCertKey: pair.Cert, corev1.TLSPrivateKeyKey: pair.Key}}
		} else if before == fmt.Sprint(w.Ledger, len(w.Status.NodeStatuses)) {
			return w.step.Ledger.Job
		}
	}
	w.t.Fatalf("the plan does not come to rest:\n%s", w.Ledger)
	return nil
}

// finish plays a job's installer, and describes it as "2@a", "trust@a" or "sign@a", with "!" for a proof.
func (w *world) finish(job *Job) string {
	result := Result{Version: FormatVersion}
	if w.refuse != nil {
		result.Reason, result.Cause = w.refuse(job.Order), "the cause"
	}
	switch {
	case result.Reason != "":
	case job.Task == Install && w.runs(job.Node) != job.Settings.Digest():
		w.restart(ControllerManager, job.Node, job.Settings.Digest())
		w.setFlags(job.Node, job.Settings.Flags.Args()...)
	case job.Task == Trust:
		w.restart(APIServer, job.Node, job.Dir.ClientCA())
	}
	if result.Reason == "" && len(job.Leaders) > 0 && !slices.ContainsFunc(job.Leaders, func(host string) bool { return HeldBy(w.Leader, host) }) {
		w.Leader = job.Leaders[0] + "_1"
	}
	pod := job.pod()
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Message: string(must.Get(json.Marshal(result)))}}}}
	w.Installers = []corev1.Pod{*pod}

	text := string(job.Task)
	if job.Task == Install {
		text = fmt.Sprint(job.Revision)
	}
	text += "@" + job.Node
	if job.Prove {
		text += "!"
	}
	return text
}

func (w *world) runs(node string) string {
	return w.mirror(ControllerManager, node).Annotations[SettingsAnnotation]
}

func (w *world) run() string {
	w.t.Helper()
	var jobs []string
	for job := w.plan(); job != nil; job = w.plan() {
		if jobs = append(jobs, w.finish(job)); len(jobs) > 50 {
			w.t.Fatalf("the jobs do not end: %v", jobs)
		}
	}
	return strings.Join(jobs, " ")
}

// expect runs jobs until there are none, and checks them and a part of the verdict. With none, all must be done.
func (w *world) expect(jobs, verdict string) {
	w.t.Helper()
	if got := w.run(); got != jobs {
		w.t.Fatalf("the jobs were %q, want %q", got, jobs)
	}
	if got := w.step.Unfinished; (got == nil) != (verdict == "") || got != nil && !strings.Contains(got.Error(), verdict) {
		w.t.Fatalf("the verdict is %v, want %q", got, verdict)
	}
}

// expectAt checks that nothing happens until just before a time for which the plan has asked, and then what does.
func (w *world) expectAt(when time.Time, jobs, verdict string) {
	w.t.Helper()
	if !w.step.WakeAt.Equal(when) {
		w.t.Fatalf("the plan asks to be woken at %s, want %s", w.step.WakeAt, when)
	}
	w.now = when.Add(-1)
	if w.plan() != nil {
		w.t.Fatalf("a job starts before %s", when)
	}
	w.now = when
	w.expect(jobs, verdict)
}

func (w *world) signer() pki.Pair { return pki.FromSecret(w.Signer) }

func failOn(node, reason string, revision int32) func(Order) string {
	return func(order Order) string {
		if order.Node == node && order.Revision == revision {
			return reason
		}
		return ""
	}
}
