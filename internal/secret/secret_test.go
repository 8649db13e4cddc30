package secret_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// thing returns an object with the given fields beside its kind and name.
func thing(t *testing.T, fields string) *unstructured.Unstructured {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("{apiVersion: v1, kind: Thing, metadata: {name: a}, " + fields + "}"))
	must.Succeed(t, err)
	u := &unstructured.Unstructured{}
	must.Succeed(t, utiljson.Unmarshal(data, &u.Object))
	return u
}

func expectMasked(t *testing.T, masked *secret.Masked, want string) {
	t.Helper()
	if diff := cmp.Diff(thing(t, want).Object, masked.Object().Object); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestCredentialKeys(t *testing.T) {
	for want, keys := range map[[2]bool]string{
		{true, true}:  "password adminPassword DB_PASSWORD db-pass token bearerToken apiKey APIKey apikey clientSecret secretAccessKey privateKey passwordHash Authorization",
		{false, true}: "secret secretKey webhookSecret credentials dsn",
		{}: "username secretName existingSecret passwordExistingSecret existingSecretPasswordKey imagePullSecrets tlsSecret passwordFile tokenPath secretKeyRef " +
			"max-tokens authorizationMode key topologyKey bypass proxy_pass cert-manager.io/inject-ca-from-secret",
	} {
		for key := range strings.FieldsSeq(keys) {
			if got := [2]bool{secret.IsCredentialKey(key), secret.MayBeCredentialKey(key)}; got != want {
				t.Errorf("%s: is and may be a credential: %v, want %v", key, got, want)
			}
		}
	}
}

func TestMaskHidesCredentials(t *testing.T) {
	for fields, want := range map[string]string{
		`a: {password: x, pin: 1, token: 12, automountToken: true}`:         `a: {password: '***', pin: 1, token: '***', automountToken: true}`,
		`env: [{name: API_TOKEN, value: x}, {name: LEVEL, value: x}]`:       `env: [{name: API_TOKEN, value: '***'}, {name: LEVEL, value: x}]`,
		`secret: {secretName: tls, defaultMode: 420, slack: x}`:             `secret: {secretName: tls, defaultMode: 420, slack: '***'}`,
		`password: {value: x}, tokens: [x], token: "${TOKEN}"`:              `password: {value: '***'}, tokens: ['***'], token: "${TOKEN}"`,
		`data: [{secretKey: tls.crt, remoteRef: {key: a}}], secretKey: x`:   `data: [{secretKey: tls.crt, remoteRef: {key: a}}], secretKey: '***'`,
		`args: [--tls-private-key=/certs/tls.key]`:                          `args: [--tls-private-key=/certs/tls.key]`,
		`args: [--token=x, --level=x], image: "secret:v1"`:                  `args: [--token=***, --level=x], image: "secret:v1"`,
		`file: "user: a\npassword: x # old\n", json: '{"token":"x"}'`:       `file: "user: a\npassword: *** # old\n", json: '{"token":"***"}'`,
		`file: "a: b\npassword: two words\n"`:                               `file: "a: b\npassword: ***\n"`,
		`file: "a: b\nprivateKey: |\n  Line1\n  Line2\n"`:                   `file: "a: b\nprivateKey: |\n  ***\n  ***\n"`,
		`a: "postgres://me:x@db/app?ssl=on&password=x", b: "ssh://git@h/r"`: `a: "postgres://***@db/app?ssl=on&password=***", b: "ssh://git@h/r"`,
	} {
		expectMasked(t, secret.Mask(thing(t, fields)), want)
	}
}

func TestMaskHidesTheDataOfAnEmbeddedSecret(t *testing.T) {
	for fields, want := range map[string]string{
		`all: [{kind: Secret, data: {a: x}, stringData: {b: x}}, {kind: ConfigMap, data: {a: x}}]`:                         `all: [{kind: Secret, data: {a: '***'}, stringData: {b: '***'}}, {kind: ConfigMap, data: {a: x}}]`,
		`text: "kind: Secret\ndata:\n  a: |\n    x\n<< if b >>\n\n  b: x\ntype: t\n---\nkind: ConfigMap\ndata:\n  a: x\n"`: `text: "kind: Secret\ndata: ***\ntype: t\n---\nkind: ConfigMap\ndata:\n  a: x\n"`,
		`text: "all:\r\n- stringData: {a: x}\r\n  kind: 'Secret' # b\r\n"`:                                                 `text: "all:\r\n- stringData: ***\n  kind: 'Secret' # b\r\n"`,
		`text: '{"kind": "Secret", "data": {"a": "x"}}'`:                                                                   `text: '{"kind": "Secret", "data": ***'`,
		`text: "from:\n- kind: Secret\nvalues:\n  other:\n    data: x\n"`:                                                  `text: "from:\n- kind: Secret\nvalues:\n  other:\n    data: x\n"`,
	} {
		expectMasked(t, secret.Mask(thing(t, fields)), want)
	}
}

func TestMaskHidesWhatDiffersFromTheStandIns(t *testing.T) {
	for name, c := range map[string]struct{ manifest, standIn, live, want string }{
		"a field":          {`a: x, b: podinfo`, `a: z, b: podinfo`, "", `a: '***', b: podinfo`},
		"a key":            {`a: {x: 1, b: 2}`, `a: {z: 1, b: 2}`, "", `a: {'***1': '***', b: 2}`},
		"a line":           {`a: "one\nx\nthree"`, `a: "one\nz\nthree"`, "", `a: "one\n***\nthree"`},
		"a new item":       {`a: [b, x, c]`, `a: [b, c]`, "", `a: [b, '***', c]`},
		"a live edit":      {`a: x, b: 1`, `a: z, b: 1`, `a: edited, b: 2`, `a: '***', b: 2`},
		"a live item":      {`a: [{name: b, c: x}]`, `a: [{name: b, c: z}]`, `a: [{name: b, c: x, d: 1}]`, `a: [{name: b, c: '***', d: 1}]`},
		"a default":        {`port: 4711`, `port: 4710`, `port: 4711, targetPort: 4711`, `port: '***', targetPort: '***'`},
		"a selected image": {`a: {image: nginx}, b: {image: x}`, "", "", `a: {image: nginx}, b: {image: '***'}`},
		"no stand-in":      {`a: {b: c}`, "", "", `a: {b: '***'}`},
	} {
		t.Run(name, func(t *testing.T) {
			shown := thing(t, c.manifest)
			var renderings [][]*object.Object
			if c.standIn != "" {
				renderings = [][]*object.Object{{object.FromUnstructured(thing(t, c.standIn))}}
			}
			comparison := secret.Compare([]*object.Object{object.FromUnstructured(shown)}, renderings, func(text string) bool { return text != "x" })
			if c.live != "" {
				shown = thing(t, c.live)
			}
			expectMasked(t, secret.Mask(shown, comparison), c.want)
		})
	}
}

func TestMarksSayWhereTheSecretsAre(t *testing.T) {
	u := thing(t, `a: "podinfo://podinfo:one@two", b: podinfo, c: {one: 1}, d: 7`)
	without := thing(t, strings.ReplaceAll(`a: "podinfo://_:_@two", b: podinfo, c: {_: 1}, d: _`, "_", secret.Blanked))
	secret.Mark(u, secret.Differences(u.Object, without.Object))
	expectMasked(t, secret.Mask(u), `a: "podinfo://***@two", b: podinfo, c: {'***1': '***'}, d: '***'`)
	if diff := cmp.Diff([]string{"podinfo", "one", "one", "1", "7"}, secret.MarkedTexts(object.FromUnstructured(u))); diff != "" {
		t.Error(diff)
	}

	// An item comes before the marked one, whose text grows.
	u = thing(t, `a: [{image: "app:one", b: c}]`)
	secret.Mark(u, secret.Differences(u.Object, thing(t, `a: [{image: "app:`+secret.Blanked+`", b: c}]`).Object))
	u.Object["a"] = thing(t, `a: [{image: sidecar.test}, {image: "mirror.test/app:one", b: c}]`).Object["a"]
	expectMasked(t, secret.Mask(u), `a: [{image: '***'}, {image: '***', b: c}]`)

	u = thing(t, `a: b`)
	u.SetAnnotations(map[string]string{secret.Annotation: `{"format":2}`})
	expectMasked(t, secret.Mask(u), `a: '***'`)
}

func TestAStandInDiffersInEveryLetterAndDigit(t *testing.T) {
	for value, want := range map[any]any{"fz9-0.É": "ag1-1.u", "!?": "xx", "aHVudGVyMg==": "aXZvdWZzMw==", "": "", int64(1): int64(2), 8080.0: 8079.0} {
		if got := secret.SameShape(value); got != want {
			t.Errorf("%v became %v, want %v", value, got, want)
		}
	}
	if got := secret.OtherShape("a-b"); got != "qcxdqq" {
		t.Errorf("got %v", got)
	}
}

func TestOnlyAnUnusualWordOfTheObjectsCallsForAnotherRendering(t *testing.T) {
	u := thing(t, `image: "example.test/app:9f86d081", mode: CrashLoopBackOff`)
	u.SetName("migrate-7qfvr")
	for message, want := range map[string]bool{
		"installing: waits for hook Thing migrate-7qfvr":        false,
		"has 0 of 1 ready: pod web-5d8f9: CrashLoopBackOff":     false,
		"pod web: image pull failed: example.test/app:9f86d081": true,
	} {
		if got := secret.MayQuote(message, []*object.Object{object.FromUnstructured(u)}); got != want {
			t.Errorf("%s: got %t", message, got)
		}
	}
}
