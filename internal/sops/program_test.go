package sops

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/crypto/ssh"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

const richObject = `# About the object.
apiVersion: example.test/v1
kind: Widget
metadata:
  name: rich # Beside a value.
  labels: {version: "1.0", enabled: "on"}
spec:
  # sops:enc
  password: hunter2
  empty: ""
  nothing: null
  count: 3
  large: 9007199254740993
  ratio: 0.5
  whole: 2.0
  enabled: true
  looksLikeANumber: "0123"
  day: 2024-02-29
  moment: 2024-02-29T10:00:00.5+02:00
  unicode: "grüße <&> \u2603"
  note_unencrypted: {clear: true, ratio: 1e3}
  none: []
  void: {}
  script: |
    first

      indented
  items:
  # Before an item.
  - one
  - [2, false]
  - {name: three}
  # At the end.
`

var plainFiles = map[string]string{
	"object.yaml":  richObject,
	"stream.yaml":  secret + "\n---\n" + richObject,
	"anchors.yaml": "base: &base {a: 1, b: [x]}\ncopy: *base\nmerged: {<<: *base, c: 2}\n",
	"data.json":    `{"spec": {"password": "hunter2 <&>", "count": 3, "ratio": 0.5, "large": 1e21, "on": true, "nothing": null, "empty": "", "none": [], "void": {}, "items": [1, ["x"], {"a": "b"}]}, "clear": 10.50}`,
	"vars.env":     "# A comment.\nPASSWORD=hunter2\nEMPTY=\nURL=https://example.test/?a=b#c\nQUOTED=\"two words\"\nLINES=a\\nb\nNOTE_unencrypted=clear\n# At the end.\n",
	"config.ini":   "top = level\n; About the section.\n[spec]\n# About the key.\npassword = hunter2\nempty =\nport = 5432\n[other]\nnote_unencrypted = clear\n",
	"key.pem":      "-----BEGIN THING-----\nAAAA\n-----END THING-----\n",
	"blob.bin":     "\x00\xff\xfe binary\r\n",
}

// withProgram returns the sops program, which has the key.
func withProgram(t *testing.T, key *sopstest.Key) *sourcetest.Programs {
	p := sourcetest.NewPrograms(t, "sops")
	p.Env = append(p.Env, "SOPS_AGE_KEY="+key.Identity)
	return p
}

func TestDecryptsAsTheProgramDoes(t *testing.T) {
	key := sopstest.NewKey(t)
	p := withProgram(t, key)
	for _, rule := range []string{
		"", "encrypted_regex: ^(spec|stringData|PASSWORD|data)$", "unencrypted_regex: ^(apiVersion|kind|metadata|URL|count)$", "encrypted_suffix: word",
		"encrypted_regex: '(?i)password|data', mac_only_encrypted: true", "encrypted_comment_regex: 'sops:enc'",
	} {
		p.Write(map[string]string{".sops.yaml": fmt.Sprintf("creation_rules: [{age: %s, %s}]", key.Recipient, rule)})
		for name, plain := range plainFiles {
			if ext := filepath.Ext(name); rule != "" && (ext == ".pem" || ext == ".bin") {
				continue
			}
			p.Write(map[string]string{name: plain})
			p.Run("sops", "encrypt", "--in-place", name)
			want := string(p.Run("sops", "decrypt", name))
			got, err := withKey(key).File(name, p.Read(name))
			if diff := cmp.Diff(want, string(got)); err != nil || diff != "" {
				t.Errorf("%s with {%s}: error %v (-sops +Keelson):\n%s", name, rule, err, diff)
			}
		}
	}
}

// A built object reaches the decrypter as JSON, with its keys sorted and without its comments.
func TestObjectsOfTheProgram(t *testing.T) {
	key := sopstest.NewKey(t)
	p := withProgram(t, key)
	for _, rule := range []string{"encrypted_regex: ^spec$", "encrypted_comment_regex: 'sops:enc'"} {
		p.Write(map[string]string{"object.yaml": richObject, ".sops.yaml": fmt.Sprintf("creation_rules: [{age: %s, %s}]", key.Recipient, rule)})
		p.Run("sops", "encrypt", "--in-place", "object.yaml")
		var got, want unstructured.Unstructured
		err := errors.Join(
			got.UnmarshalJSON(must.Get(yaml.YAMLToJSON(p.Read("object.yaml")))),
			want.UnmarshalJSON(must.Get(yaml.YAMLToJSON(p.Run("sops", "decrypt", "object.yaml")))),
			withKey(key).Object(&got))
		if diff := cmp.Diff(want.Object, got.Object); err != nil || diff != "" {
			t.Errorf("%s: error %v (-sops +Keelson):\n%s", rule, err, diff)
		}
	}
}

func TestOnlyASecretsValuesAreLeftOutOfAStream(t *testing.T) {
	key := sopstest.NewKey(t)
	p, d := withProgram(t, key), withKey(key)
	p.Write(map[string]string{"a.yaml": secret + "\n---\nkind: ConfigMap\nmetadata: {name: a}\ndata: {token: t-0, count: 3, enabled: true} # Why.\n"})
	_, err := d.File("a.yaml", p.Run("sops", "encrypt", "--age", key.Recipient, "a.yaml"))
	if diff := cmp.Diff([]string{"t-0", "3"}, d.Secrets); err != nil || diff != "" {
		t.Errorf("error %v:\n%s", err, diff)
	}
}

func TestKeyGroupsOfTheProgram(t *testing.T) {
	keys := []*sopstest.Key{sopstest.NewKey(t), sopstest.NewKey(t), sopstest.NewKey(t)}
	p := withProgram(t, keys[0])
	p.Write(map[string]string{".sops.yaml": fmt.Sprintf("creation_rules: [{shamir_threshold: 2, key_groups: [{age: [%s]}, {age: [%s]}, {age: [%s]}]}]",
		keys[0].Recipient, keys[1].Recipient, keys[2].Recipient)})
	for _, name := range []string{"object.yaml", "data.json", "vars.env", "config.ini"} {
		p.Write(map[string]string{name: plainFiles[name]})
		encrypted := p.Run("sops", "encrypt", name)
		two := &Decrypter{Keys: Keys{Age: [][]byte{[]byte(keys[2].Identity + "\n" + keys[0].Identity)}}}
		if plain, err := two.File(name, encrypted); err != nil || !strings.Contains(string(plain), "hunter2") {
			t.Errorf("%s with two keys: %v", name, err)
		}
		if _, err := withKey(keys[1]).File(name, encrypted); !errors.Is(err, ErrNoKey) {
			t.Errorf("%s with one key: %v", name, err)
		}
	}
}

func TestSSHKeyOfTheUser(t *testing.T) {
	p, identity := withProgram(t, sopstest.NewKey(t)), sourcetest.NewIdentity(t)
	public := ssh.MarshalAuthorizedKey(must.Get(ssh.ParsePrivateKey(identity)).PublicKey())
	p.Write(map[string]string{"secret.yaml": secret, ".ssh/id_ed25519": string(identity)})
	encrypted := p.Run("sops", "encrypt", "--age", strings.TrimSpace(string(public)), "secret.yaml")
	t.Setenv("HOME", p.Dir)
	if plain, err := (&Decrypter{Keys: Keys{Ambient: true}}).File("secret.yaml", encrypted); err != nil || !strings.Contains(string(plain), "hunter2") {
		t.Errorf("got %q, %v", plain, err)
	}
}
