package ui_test

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

const green, grey = "rgb(23, 117, 63)", "rgb(92, 103, 118)"

var colourOfWeb = fmt.Sprintf("getComputedStyle(document.querySelector(%q)).color", box("web")+" small")

func TestALostCluster(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	e.ChartOf("web", keelsontest.Deployment("web", ""))
	e.ChartOf("docs", keelsontest.ConfigMap("docs", ""))
	e.Write("all.yaml", keelsontest.Stream(keelsontest.HelmChart("web", ""), keelsontest.HelmChart("docs", "")))
	e.Apply()
	network, kubeconfig := newProxy(t, e)
	server, url := serve(e, "--kubeconfig", kubeconfig)
	b := openBrowser(t, url)
	b.await(colourOfWeb, green)
	b.awaitText("#notices", "No operator is running")

	for _, outage := range []struct {
		name, says string
		begin      func()
	}{
		{"refused", "connection refused", network.refuse},
		{"silent", "does not answer", network.silence},
	} {
		b.click(box("web"))
		b.awaitText("#history", "deployed")
		outage.begin()

		// The pane changes with the click itself, and so does not wait for a read that hangs.
		pane := b.value(fmt.Sprintf("(document.querySelector(%q).click(), document.querySelector('#detail h2').textContent + document.querySelectorAll('#history').length)", box("docs")))
		if pane != "docs Ready0" {
			t.Errorf("%s: right after a click on docs the pane has %q", outage.name, pane)
		}

		b.awaitText("#lost", "Lost connection to the cluster", outage.says)
		b.await(colourOfWeb, grey)
		since := b.value("document.querySelector('#lost time').dateTime")
		if must.Get(time.Parse(time.RFC3339, since)).IsZero() {
			t.Errorf("%s: the page does not say since when", outage.name)
		}
		b.photograph(outage.name)
		b.do(chromedp.Reload())
		b.await("document.querySelector('#lost time').dateTime", since)
		b.await(colourOfWeb, grey)

		// By the time that the colours are back, the page has what happened meanwhile.
		e.Create(keelsontest.HelmChart(outage.name, ""))
		network.restore()
		b.await(fmt.Sprintf("window.%[1]s ??= document.body.dataset.freshness === 'live' ? 'boxes: ' + document.querySelectorAll(%[2]q).length : null", outage.name, box(outage.name)), "boxes: 1")
		b.await(colourOfWeb, green)
		b.await("document.querySelectorAll('#lost').length", "0")
	}

	operator := e.Operator()
	b.await("'notices: ' + document.querySelectorAll('.notice').length", "notices: 0")
	operator.Interrupt()
	b.awaitText("#notices", "No operator is running")

	// More tabs than a browser has connections.
	tabs := []*browser{b}
	for range 7 {
		tabs = append(tabs, b.openTab(url+"#id=HelmChart.helm.cattle.io/"+e.Namespace+"/web"))
	}
	for _, tab := range tabs[1:] {
		tab.awaitText("#history", "deployed")
	}

	server.Kill()
	b.awaitText("#offline", "keelson ui does not answer", "since")
	b.await(colourOfWeb, grey)
}

func TestAWatchOfALostCluster(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	e.ChartOf("watched", keelsontest.ConfigMap("watched", ""))
	e.Write("all.yaml", keelsontest.HelmChart("watched", ""))
	e.Apply()
	network, kubeconfig := newProxy(t, e)
	watch := e.Start("status", "watched", "--watch", "--kubeconfig", kubeconfig)
	awaitLast := func(line string) {
		t.Helper()
		sandboxtest.Eventually(t, func() error {
			if shown := watch.Stdout(); !regexp.MustCompile(line + `.*\n$`).MatchString(shown) {
				return fmt.Errorf("want %q last, got:\n%s", line, shown)
			}
			return nil
		})
	}
	awaitLast("Ready +watched")
	network.refuse()
	awaitLast("Unknown +watched  the cluster has not answered since")
	network.restore()
	awaitLast("Ready +watched")
}
