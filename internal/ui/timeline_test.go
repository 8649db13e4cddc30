package ui_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestARestartLeavesTheTimelineAsItWas(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	for _, name := range []string{"agent", "database", "portal"} {
		e.ChartOf(name, keelsontest.Deployment(name, ""))
	}
	e.Write("all.yaml", keelsontest.Stream(keelsontest.HelmChart("agent", ""), keelsontest.HelmChart("database", "agent"), keelsontest.HelmChart("portal", "database")))
	operator := e.Operator()
	e.Apply()
	ready := func(name, want string) {
		t.Helper()
		e.Object("helm.cattle.io/v1", "HelmChart", name).Await(keelsontest.Condition("Ready", "status"), want)
	}
	ready("portal", "True")
	_, url := serve(e)
	b := openBrowser(t, url+"#view=timeline")
	b.await(`[...document.querySelectorAll('.critical .name')].map((node) => node.firstChild.data)`, "agent,database,portal")
	b.awaitText("main h2", "and took")
	const drawn = `[document.querySelector('main h2').textContent, ...[...document.querySelectorAll('button.span')].map((row) =>
		[row.dataset.id, row.className, row.querySelector('.bar').style.cssText, row.querySelector('.took').firstChild.data])].join('\n')`
	before := b.value(drawn)
	expectSame := func(when string) {
		t.Helper()
		if got := b.value(drawn); got != before {
			t.Errorf("%s the timeline is\n%s\nand was\n%s", when, got, before)
		}
	}

	pods, err := e.Cluster.Client.CoreV1().Pods(e.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "app=agent"})
	must.Succeed(t, err)
	pod := e.Object("v1", "Pod", pods.Items[0].Name)
	pod.Patch(`{"metadata": {"labels": {"` + sandbox.SimulateLabel + `": "crash-loop"}}}`)
	ready("agent", "False")
	b.awaitText(box("agent"), "now degraded")
	expectSame("while a pod crashes")

	pod.Delete()
	ready("agent", "True")
	b.awaitText("#counts", "3 ready")
	expectSame("after the pod's restart")

	operator.Interrupt()
	e.Operator()
	_, url = serve(e)
	b.do(chromedp.Navigate(url + "#view=timeline"))
	b.awaitText("#counts", "3 ready")
	expectSame("after a restart of the operator and of keelson ui")
}
