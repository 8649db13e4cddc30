package ui_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// inSight is an expression for whether all of an element is within the view.
func inSight(selector string) string {
	return fmt.Sprintf(`((a, b) => a.top >= b.top && a.bottom <= b.bottom && a.left >= b.left && a.right <= b.right)(
		document.querySelector(%q).getBoundingClientRect(), document.querySelector('main').getBoundingClientRect())`, selector)
}

func TestFindingOneFailureAmongAHundred(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	addon := func(namespace, name, after, spec string) string {
		return fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: %s, namespace: %s, annotations: {keelson.dev/depends-on: %q}}\nspec: {%s}", name, namespace, after, spec)
	}
	e.ChartOf("empty")
	e.ChartOf("shop", keelsontest.ConfigMap("a-setting", ""), keelsontest.Deployment("fine", ""), keelsontest.Deployment("till", "image-pull"))
	all := []string{addon("NAMESPACE", "app-00", "", "chart: charts/empty")}
	for i := 1; i < 96; i++ {
		all = append(all, addon("NAMESPACE", fmt.Sprintf("app-%02d", i), fmt.Sprintf("app-%02d", (i-1)/3), "chart: charts/empty"))
	}
	e.Write("all.yaml", keelsontest.Stream(append(all, addon("NAMESPACE", "shop", "app-95", "chart: charts/shop"),
		addon("default", "twin", "", "chart: charts/empty"), addon("kube-public", "twin", "", "chart: charts/empty, targetNamespace: billing, createNamespace: true"))...))
	e.Start("apply", "-f", ".")
	_, url := serve(e)
	b := openBrowser(t, url)
	b.awaitText("#counts", "98 ready")
	b.awaitText(box("shop"), "Degraded", "image pull")

	// scrollAway leaves the failure out of sight, with no filter.
	scrollAway := func() {
		t.Helper()
		b.value("location.hash = 'view=" + b.value("document.querySelector('nav [aria-current]').dataset.view") + "'")
		b.await("'[' + document.getElementById('found').textContent + ']'", "[]")
		b.value("(document.activeElement.blur(), document.querySelector('main').scrollTo(0, 0))")
		b.await(inSight(box("shop")), "false")
	}
	for _, view := range []string{"timeline", "list", "graph"} {
		b.click(`nav [data-view="` + view + `"]`)
		b.awaitText("nav [aria-current]", strings.ToUpper(view[:1])+view[1:])
		scrollAway()
		b.click(`#counts [data-only="Degraded"]`)
		b.await(inSight(box("shop")), "true")
	}
	for query, want := range map[string]string{"shop": "1 of 100", "ImagePull": "1 of 100", "image pull failed": "1 of 100", "helmchart degraded": "1 of 100"} {
		scrollAway()
		b.value("document.getElementById('filter').focus()")
		b.press(query)
		b.await("'[' + document.getElementById('found').textContent", "["+want)
		b.await(inSight(box("shop")), "true")
	}
	b.photograph("found")

	// The details mark the broken object, and stay through a change of view.
	b.press(kb.Enter)
	b.await("'[' + [...document.querySelectorAll('#objects .broken')].map((row) => row.cells[1].textContent) + ']'", "["+e.Namespace+"/till Degraded ]")
	b.click(`nav [data-view="list"]`)
	b.awaitText(`main td [aria-pressed="true"]`, "shop")
	b.awaitText("#detail h2", "shop")

	for _, link := range []string{"#id=HelmChart.helm.cattle.io/" + e.Namespace + "/shop", "#state=Degraded", "#view=list&id=HelmChart.helm.cattle.io/" + e.Namespace + "/shop"} {
		b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(url+link))
		b.await(inSight(box("shop")), "true")
	}

	for query, want := range map[string]string{"ready": "98 of 100", "billing": "1 of 100", "nothing-like-it": "0 of 100"} {
		b.value("location.hash = 'q=" + query + "'")
		b.await("'[' + document.getElementById('found').textContent", "["+want)
	}
	for _, view := range []string{"graph", "timeline"} {
		b.value("location.hash = 'view=" + view + "'")
		b.await("'[' + [...document.querySelectorAll('main .namespace')].map((node) => node.textContent.trim()).sort() + ']'", "[default,kube-public]")
	}

	// The failure's row counts the seconds, and a click outlasts that.
	row := box("shop")
	b.value(fmt.Sprintf("document.querySelector(%q).scrollIntoView()", row))
	b.clickDuring(row, func() {
		took := fmt.Sprintf("document.querySelector(%q).getAttribute('style')", `main .critical .bar`)
		b.await(fmt.Sprintf("%s !== %q", took, b.value(took)), "true")
	})
	b.awaitText("#detail h2", "shop")

	b.do(chromedp.EmulateViewport(360, 740))
	b.await("[document.querySelector('aside').offsetWidth, document.querySelector('aside').scrollWidth]", "360,360")
	for _, view := range []string{"list", "timeline"} {
		b.value("location.hash = 'view=" + view + "'")
		b.awaitText("nav [aria-current]", strings.ToUpper(view[:1])+view[1:])
		b.await("[document.documentElement.scrollWidth, document.querySelector('main').scrollWidth].every((width) => width <= 360)", "true")
	}

	_, url = serve(e, "-n", "kube-public")
	b.do(chromedp.Navigate(url))
	b.await("'[' + [...document.querySelectorAll('main .box')].map((node) => node.dataset.id) + ']'", "[HelmChart.helm.cattle.io/kube-public/twin]")
}
