package ui_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestDriftIsShownWithoutSecrets(t *testing.T) {
	e := keelsontest.On(t, sandboxtest.New(t))
	const fromValues, inChart, inFolder, byHand = "hush-from-values", "hush-in-chart", "hush-in-folder", "hush-by-hand"
	e.ChartOf("db", "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: "+inChart+"}", `apiVersion: v1
kind: ConfigMap
metadata: {name: db}
data: {size: small, url: "postgres://app:{{ .Values.token }}@db", encoded: {{ .Values.token | b64enc | quote }}}`, keelsontest.ConfigMap("gone", ""))
	e.Write("all.yaml", keelsontest.Stream(
		keelsontest.HelmChart("db", "", "valuesSecrets: [{name: values, keys: [values.yaml]}]"),
		"apiVersion: v1\nkind: Secret\nmetadata: {name: values, namespace: NAMESPACE}\nstringData: {values.yaml: 'token: "+fromValues+"'}",
		"apiVersion: v1\nkind: Secret\nmetadata: {name: plain, namespace: NAMESPACE}\nstringData: {key: "+inFolder+"}"))
	e.Apply()
	e.Object("v1", "ConfigMap", "db").Patch(`{"data": {"size": "` + markup + `", "url": "postgres://app:` + fromValues + `@elsewhere", "encoded": "none"}}`)
	e.Object("v1", "ConfigMap", "gone").Delete()
	e.Object("v1", "Secret", "db").Patch(`{"stringData": {"password": "` + byHand + `"}}`)
	e.Object("v1", "Secret", "plain").Patch(`{"stringData": {"key": "` + byHand + `"}}`)

	_, url := serve(e)
	b := openBrowser(t, url)
	var received strings.Builder
	e.ExpectNoWrites(func() {
		for id, shows := range map[string][]string{
			"HelmChart.helm.cattle.io/NAMESPACE/db": {"data.size", markup, "small", "data.url", "data.encoded", "data.password", "gone is missing"},
			"AddonSet.keelson.dev/NAMESPACE":        {"Secret " + e.Namespace + "/plain", "data.key"},
		} {
			b.click(fmt.Sprintf("main [data-id=%q]", e.Expand(id)))
			b.awaitText("#drift", shows...)
			b.awaitText("#objects .badge", "Drifted")
			b.await("document.querySelectorAll('aside img').length", "0")
			received.WriteString(get(t, url+"api/detail?id="+e.Expand(id)))
		}
	})
	received.WriteString(get(t, url+"api/overview"))
	if !strings.Contains(received.String(), "data.password") {
		t.Fatalf("these answers do not have the drift: %s", &received)
	}
	for _, secret := range []string{fromValues, inChart, inFolder, byHand} {
		for _, form := range []string{secret, base64.RawStdEncoding.EncodeToString([]byte(secret))} {
			if strings.Contains(received.String(), form) {
				t.Errorf("the browser was sent %s as %s: %s", secret, form, &received)
			}
		}
	}

	e.Apply()
	b.await("'drift: ' + document.querySelectorAll('#drift').length", "drift: 0")
}
