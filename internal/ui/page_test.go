package ui_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	neturl "net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// Some tests share a cluster and so its lease. All run one at a time.
func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const markup = `<img src=x onerror=alert(1)>`

func serve(e *keelsontest.Env, flags ...string) (*keelsontest.Process, string) {
	server := e.Start(append([]string{"ui", "--listen", "127.0.0.1:0"}, flags...)...)
	server.AwaitOutput(e.T, "Serving")
	sandboxtest.Eventually(e.T, func() error { // The address comes through another pipe, and may arrive later.
		if !strings.HasSuffix(server.Stdout(), "\n") {
			return errors.New("keelson has printed no address")
		}
		return nil
	})
	return server, strings.TrimSpace(server.Stdout())
}

func get(t *testing.T, url string) string {
	t.Helper()
	response, err := http.DefaultClient.Do(must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)))
	must.Succeed(t, err)
	defer response.Body.Close()
	return string(must.Get(io.ReadAll(response.Body)))
}

func box(name string) string { return fmt.Sprintf(`main [data-id$="/%s"]`, name) }

func TestThePage(t *testing.T) {
	e := keelsontest.New(t)
	server, url := serve(e)
	b := openBrowser(t, url)
	b.awaitText("main", "There are no add-ons")

	examples, _ := filepath.Abs("../../examples/addons")
	e.OK("apply", "-f", examples, "--timeout", "1m")
	b.awaitText("#counts", "7 ready")
	b.click(`nav [data-view="timeline"]`)
	b.await(`[...document.querySelectorAll('.critical .name')].map((node) => node.firstChild.data)`, "database,identity,portal")
	b.awaitText("main h2", "and took")
	b.photograph("timeline")
	b.click(`nav [data-view="graph"]`)

	// The graph follows the cluster, and leads from a wait to its cause.
	e.Namespace = "platform"
	e.ChartOf("search", keelsontest.Deployment("search", "image-pull"))
	e.ChartOf("reports", keelsontest.ConfigMap("reports", ""))
	e.Write("all.yaml", keelsontest.Stream(keelsontest.HelmChart("search", "database"), keelsontest.HelmChart("reports", "search, identity")))
	apply := e.Start("apply", "-f", ".", "--name", "extras")
	b.awaitText(box("reports"), "Waiting")
	b.click(box("reports"))
	b.awaitText("#cause", "waits for search", "image pull failed", "Next: Check the image")
	b.await(fmt.Sprintf("document.querySelector(%q).offsetLeft < document.querySelector(%q).offsetLeft", box("search"), box("reports")), "true")
	b.photograph("graph")
	apply.Interrupt()

	// A reload keeps the token and the selection.
	b.do(chromedp.Reload())
	b.awaitText("#cause", "waits for search")
	b.await("'cookie=' + document.cookie + ';'", "cookie=;")

	e.ExpectNoWrites(func() {
		b.press(kb.Escape)
		b.await("document.getElementById('detail').hidden", "true")
		b.press("/identity" + kb.ArrowDown + kb.Enter)
		b.awaitText("#detail", "identity", "History", "deployed", "Installed", "Objects", "Deployment")
		b.prefer("dark")
		b.await("getComputedStyle(document.body).backgroundColor", "rgb(17, 21, 27)")
		b.photograph("dark")
		b.press("/" + strings.Repeat(kb.Backspace, 12))
		b.prefer("light")
	})

	// Markup in a name and in a message.
	e.Create(fmt.Sprintf("apiVersion: helm.cattle.io/v1\nkind: HelmChart\nmetadata: {name: odd, namespace: NAMESPACE, annotations: {keelson.dev/depends-on: %q}}\nspec: {helmVersion: %[1]q, chart: odd}", markup))
	e.Write("odd/role.yaml", fmt.Sprintf("apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {name: %q, annotations: {keelson.dev/depends-on: portal}}", markup))
	e.OK("apply", "-f", "odd", "--timeout", "1m")
	b.awaitText("main .box strong", markup)
	b.click(`main [data-id^="HelmChart"][data-id$="/odd"]`)
	b.awaitText("#cause", markup)
	b.click(`nav [data-view="list"]`)
	b.awaitText("main td", markup)
	b.await("document.querySelectorAll('main img, aside img').length", "0")
	b.photograph("list")

	e.Write("calico/calico.yaml", "apiVersion: operator.tigera.io/v1\nkind: Installation\nmetadata: {name: default}\nspec: {}")
	e.OK("apply", "-f", "calico", "--timeout", "1m")
	b.click(`nav [data-view="certificates"]`)
	b.awaitText("main", "tigera-operator/typha-certs", "days", "Keelson")
	b.photograph("certificates")

	e.Write("fleet/all.yaml", keelsontest.Stream(keelsontest.ConfigMap("everywhere", ""), `apiVersion: keelson.dev/v1alpha1
kind: Rollout
metadata: {name: everywhere}
spec: {clusters: {contexts: [{name: keelson-sandbox}]}, waves: [{name: canary, approval: true}]}`))
	e.OK("fleet", "apply", "-f", "fleet", "--timeout", "1m")
	b.click(`nav [data-view="fleet"]`)
	b.click(`#counts [data-only="Waiting"]`)
	b.awaitText("#found", "1 of 1")
	b.awaitText("main td", "keelson-sandbox|Pending|canary", "waits for approval")
	b.click(`#counts [data-only="Waiting"]`)
	e.OK("fleet", "approve", "everywhere", "--timeout", "1m")
	b.awaitText("main td", "keelson-sandbox|Ready|canary", "seen ")
	b.photograph("fleet")

	// Three hundred, a third of them in chains.
	b.click(`nav [data-view="graph"]`)
	e.Namespace = "default"
	var many []string
	for i := range 300 {
		after := ""
		if i < 100 && i > 0 {
			after = fmt.Sprintf("many-%03d", (i-1)/4)
		}
		many = append(many, keelsontest.HelmChart(fmt.Sprintf("many-%03d", i), after))
	}
	e.Create(keelsontest.Stream(many...))
	b.await(`document.querySelectorAll('.drawing [data-id*="many-"]').length + ' and ' + document.querySelectorAll('.loose [data-id*="many-"]').length`, "100 and 200")
	b.photograph("many")
	b.press("/many-299" + kb.ArrowDown + kb.Enter)
	b.awaitText("#detail h2", "many-299")

	if result := server.Interrupt(); result.Code != 0 {
		t.Error(result)
	}
	b.awaitText("#offline", "keelson ui does not answer")
}

func TestOnlyThisMachineMayRead(t *testing.T) {
	e := keelsontest.New(t)
	e.Fails([]string{"ui", "--listen", ":0"}, "not a loopback address")
	_, url := serve(e)
	for _, c := range []struct {
		method, host string
		want         int
	}{
		{"GET", "localhost:7580", 200}, {"GET", "[::1]:7580", 200}, {"GET", "127.0.0.1", 200},
		{"GET", "rebound.example.com:7580", 421}, {"GET", "127.0.0.1.example.com", 421}, {"POST", "localhost", 405},
	} {
		request, _ := http.NewRequestWithContext(t.Context(), c.method, url+"api/certificates", nil)
		request.Host = c.host
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if response.StatusCode != c.want {
			t.Errorf("%s as %s: status %d, want %d", c.method, c.host, response.StatusCode, c.want)
		}
	}
}

func TestEveryRequestNeedsTheToken(t *testing.T) {
	e := keelsontest.New(t)
	_, url := serve(e)
	_, other := serve(e)
	origin := "http://" + must.Get(neturl.Parse(url)).Host
	expect := func(url string, want int) {
		t.Helper()
		response, err := http.DefaultClient.Do(must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)))
		must.Succeed(t, err)
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%s: status %d, want %d", url, response.StatusCode, want)
		}
		if policy := response.Header.Get("Referrer-Policy"); policy != "no-referrer" || len(response.Cookies()) > 0 {
			t.Errorf("%s: referrer policy %q and cookies %v could pass the token on", url, policy, response.Cookies())
		}
	}
	bare := strings.TrimSuffix(url, "/")
	for path, status := range map[string]int{"": 200, "main.js": 200, "api/overview": 200, "api/certificates": 200, "api/detail?id=none": 404} {
		expect(url+path, status)
		for _, wrong := range []string{origin + "/", origin + "//", origin + must.Get(neturl.Parse(other)).Path, bare[:len(bare)-1] + "/", bare + "A/"} {
			expect(wrong+path, http.StatusForbidden)
		}
	}
	expect(bare, http.StatusOK)
}
