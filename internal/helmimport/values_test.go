package helmimport

import (
	"encoding/base64"
	"reflect"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestSplitValues(t *testing.T) {
	const privateKey = "-----BEGIN EC PRIVATE KEY-----\nMHcCAQ\n-----END EC PRIVATE KEY-----\n"
	manifests, _ := manifest.Parse("release.yaml", []byte(`
{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {pin: opaque, user: admin, file: "route: R2D2-c3po-4711\nhost: db.example.com",
  float: "9.8765432e+07", blob: "list:\n- S3KR1T\n- \"a\\\"bc\"\ntls: false\nlevel: info\nlines: |\n  first 1\n  second 2"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {address: db.example.com, level: info}}`))
	var objects []*object.Object
	for _, m := range manifests {
		objects = append(objects, object.FromUnstructured(m.Unstructured))
	}
	for text, want := range map[string]string{
		`{db: {password: a, port: 5432, gone: null, empty: {}}}`:                                                                            "db.password",
		`{adminPassword: 123456, apiToken: "", existingSecret: db, secretName: tls}`:                                                        "adminPassword",
		`{dsn2: "postgres://app:hunter2@db/app", url: "https://example.com/a"}`:                                                             "dsn2",
		`{env: [{name: MODE, value: a}, {name: API_TOKEN, value: b}], other: [{name: A, value: b}]}`:                                        "env",
		`{args: [--password, a], more: [--token=b], plain: [--v=2]}`:                                                                        "args more",
		`{config: "user: a\npassword: b\n", motd: "one\ntwo\n"}`:                                                                            "config",
		`{tls: {key: "` + strings.ReplaceAll(privateKey, "\n", `\n`) + `", crt: x}}`:                                                        "tls.key",
		`{pem: ` + base64.StdEncoding.EncodeToString([]byte(privateKey)) + `}`:                                                              "pem",
		`{users: {ann: "$2y$10$abcdefghijklmnopqrstuv"}}`:                                                                                   "users.ann",
		`{app: {key: 0f3a9c1b7d5e4f60a1b2}, tolerations: [{key: node-role.kubernetes.io/gpu1}]}`:                                            "app.key",
		`{slack: {url: "https://hooks.example.com/services/T0/B0/abcdef"}}`:                                                                 "slack.url",
		`{extra: [{kind: Secret, data: {a: Yg==}}], one: {kind: Secret, stringData: {a: b}}}`:                                               "extra one.stringData.a",
		`{code: opaque, route: R2D2-c3po-4711, user: admin, server: db.example.com, size: 1, b: yes}`:                                       "code route",
		`{db: {code: 98765432, other: 98765}}`:                                                                                              "db.code",
		`{blob: {list: [S3KR1T], level: info, part: irst, quote: 'a"bc', lines: "first 1\nsecond 2"}}`:                                      "blob.lines blob.list blob.quote",
		`{auth: Bearer abcdefgh, header: "X-Auth: Basic YW5uOmh1bnRlcjI=", title: Basic authentication}`:                                    "auth header",
		`{a: "root:p@ss@tcp(db:3306)/x", b: "root:pw@/x", c: "--db=app:pw@db:5432/x", d: "jdbc:oracle:thin:app/pw@db:1521/x"}`:              "a b c d",
		`{image: "nginx:1.2@sha256:0f3a", to: "mailto:ann@example.com", git: "git@example.com:a/b.git", ssh: "ssh://git@example.com:22/a"}`: "",
	} {
		values := must.Get(loader.LoadValues(strings.NewReader(text)))
		split := splitValues(values, objects)
		if got := strings.Join(split.secretPaths, " "); got != want {
			t.Errorf("%s: the secret values are %q, want %q", text, got, want)
		}
		if joined := loader.MergeMaps(split.plain, split.secret); !reflect.DeepEqual(joined, values) {
			t.Errorf("%s: the two parts merge to %v", text, joined)
		}
		if left := splitValues(split.plain, objects).secretPaths; len(left) > 0 {
			t.Errorf("%s: %v are still among the plain values", text, left)
		}
	}
}
