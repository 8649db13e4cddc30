package install_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// hook is a Job of that name and event, which runs until it is let go.
func hook(event string) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: %[1]s, annotations: {helm.sh/hook: %[1]s}}
spec:
  template:
    metadata: {labels: {%[2]s: hold, revision: "{{ .Release.Revision }}"}}
    spec: {restartPolicy: Never, containers: [{name: hook, image: "example.test/hook:1"}]}`, event, sandbox.SimulateLabel)
}

// pair is two operators, and the chart web, which has a hook before and after each upgrade.
type pair struct {
	*keelsontest.Env
	leader, standby *keelsontest.Process
}

func newPair(t *testing.T) *pair {
	p := &pair{Env: keelsontest.New(t)}
	p.leader = p.Operator("--apis", "helmchart", "--http-address", "127.0.0.1:0", "--shutdown-grace", "5m")
	p.standby = p.Start("run", "--apis", "helmchart", "--http-address", "127.0.0.1:0")
	p.standby.AwaitOutput(t, "standing by")
	p.ChartOf("web", keelsontest.ConfigMap("web", "{{ .Values.edition }}"), hook("pre-upgrade"), hook("post-upgrade"))
	p.Write("web.yaml", keelsontest.HelmChart("web", ""))
	p.Apply()
	return p
}

func (p *pair) beginUpgrade() {
	p.Write("web.yaml", keelsontest.HelmChart("web", "", "set: {edition: second}"))
	p.Start("apply", "-f", ".").AwaitOutput(p.T, "holds the lease")
}

// running waits for a hook of a revision, and returns its pod.
func (p *pair) running(event string, revision int) (pod keelsontest.Object) {
	p.T.Helper()
	sandboxtest.Eventually(p.T, func() error {
		pods, err := p.Cluster.Client.CoreV1().Pods(p.Namespace).List(p.T.Context(), metav1.ListOptions{LabelSelector: fmt.Sprintf("job-name=%s,revision=%d", event, revision)})
		if err != nil || len(pods.Items) == 0 {
			return errors.Join(err, fmt.Errorf("%s of revision %d has no pod; the history is %s", event, revision, p.History("web")))
		}
		pod = p.Object("v1", "Pod", pods.Items[0].Name)
		return nil
	})
	return pod
}

func (p *pair) finish(event string, revision int) {
	p.T.Helper()
	p.running(event, revision).Patch(`{"metadata":{"labels":{"` + sandbox.SimulateLabel + `":null}}}`)
}

// expectUpgrade runs work, and checks the history that it ends in and the hooks that were started.
func (p *pair) expectUpgrade(history, hooks string, work func()) {
	p.T.Helper()
	var started []string
	for _, write := range p.Writes(func() {
		p.beginUpgrade()
		work()
		p.Object(chartAPI, "HelmChart", "web").AwaitContains(keelsontest.Condition("Ready", "message"), fmt.Sprint("revision ", strings.Count(history, ",")+1))
	}) {
		if write.Resource == "jobs" && write.Verb != "delete" && !strings.Contains(write.URI, "dryRun") {
			started = append(started, write.Name)
		}
	}
	p.ExpectHistory("web", history)
	p.Object("v1", "ConfigMap", "web").Expect("{.data.key}", "second")
	if got := strings.Join(started, " "); got != hooks {
		p.T.Errorf("the hooks were %q, want %q", got, hooks)
	}
}

// Helm cannot resume an action, and runs each hook once for a revision.
func TestTheLeaderIsKilledDuringAnUpgrade(t *testing.T) {
	const history = "1 superseded, 2 failed, 3 deployed"
	t.Run("before its objects are applied", func(t *testing.T) {
		p := newPair(t)
		p.expectUpgrade(history, "pre-upgrade pre-upgrade post-upgrade", func() {
			p.running("pre-upgrade", 2)
			p.leader.Kill()
			p.finish("pre-upgrade", 3)
			p.finish("post-upgrade", 3)
		})
	})
	t.Run("after its objects are applied", func(t *testing.T) {
		p := newPair(t)
		p.expectUpgrade(history, "pre-upgrade post-upgrade pre-upgrade post-upgrade", func() {
			p.finish("pre-upgrade", 2)
			p.running("post-upgrade", 2)
			p.leader.Kill()
			p.finish("pre-upgrade", 3)
			p.finish("post-upgrade", 3)
		})
	})
}

func TestALeaderThatIsStoppedFinishesItsUpgrade(t *testing.T) {
	p := newPair(t)
	says(t, get(t, p.leader, "/readyz")+get(t, p.standby, "/readyz"), "leading\nstanding by")
	says(t, get(t, p.standby, "/metrics"), "keelson_leader 0")
	says(t, get(t, p.leader, "/metrics"), p.Expand(`keelson_addon_ready{kind="HelmChart.helm.cattle.io",name="web",namespace="NAMESPACE"} 1`),
		`keelson_helm_action_duration_seconds_count{action="installing",kind="HelmChart.helm.cattle.io",result="success"} 1`)

	p.expectUpgrade("1 superseded, 2 deployed", "pre-upgrade post-upgrade", func() {
		p.running("pre-upgrade", 2)
		stopped := make(chan keelsontest.Result, 1)
		go func() { stopped <- p.leader.Interrupt() }()
		p.leader.AwaitOutput(t, "waiting for Helm actions to end")
		p.finish("pre-upgrade", 2)
		p.finish("post-upgrade", 2)
		if result := <-stopped; result.Code != 0 {
			t.Fatal(result)
		}
		p.standby.AwaitOutput(t, "serving")
	})

	config := p.Object("v1", "ConfigMap", "web")
	config.Patch(`{"data":{"key":"edited"}}`)
	sandboxtest.Eventually(t, func() error {
		if !strings.Contains(get(t, p.standby, "/metrics"), p.Expand(`repairs_total{kind="HelmChart.helm.cattle.io",name="web",namespace="NAMESPACE"} 1`)) {
			return errors.New("the new leader has counted no repair")
		}
		return nil
	})
}

func get(t *testing.T, operator *keelsontest.Process, path string) string {
	t.Helper()
	response, err := http.Get("http://" + regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(operator.Stderr())[1] + path)
	must.Succeed(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must.Succeed(t, err)
	return string(body)
}
