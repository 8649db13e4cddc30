package sops

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"filippo.io/age/plugin"
	getsops "github.com/getsops/sops/v3"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/shamir"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sops/sopstest"
)

const secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password: hunter2, port: '5432', flag: 'on'}"

func withKey(key *sopstest.Key) *Decrypter {
	return &Decrypter{Keys: KeysOf(map[string][]byte{"a.agekey": []byte("# comment\n" + key.Identity), "other": []byte("ignored")})}
}

// The examples of the sops module were written by the real program, to a PGP key that it also holds.
func TestFilesOfTheSOPSProgram(t *testing.T) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "github.com/getsops/sops/v3").Output()
	if err != nil {
		t.Fatal(err)
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), name))
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	d := &Decrypter{Keys: KeysOf(map[string][]byte{"key.asc": read("pgp/sops_functional_tests_key.asc")})}
	for _, name := range []string{"example.yaml", "example.json", "example.ini", "example.txt", "functional-tests/res/comments.enc.yaml"} {
		// Only the right values, in the right order, give the MAC.
		plain, err := d.File(name, read(name))
		if err != nil || len(plain) == 0 || strings.Contains(string(plain), "ENC[") || strings.Contains(string(plain), "lastmodified") {
			t.Errorf("%s: %v\n%s", name, err, plain)
		}
	}
}

func TestFormats(t *testing.T) {
	key := sopstest.NewKey(t)
	for _, c := range []struct{ name, data, want string }{
		{"a.env", key.Dotenv("PASSWORD", "two\nlines"), `PASSWORD=two\nlines` + "\n"},
		{"a.json", key.Dotenv("PASSWORD", "hunter2"), "{\n\t\"PASSWORD\": \"hunter2\"\n}\n"},
		{"a.bin", key.Dotenv("data", "raw"), "raw"},
		{"a.yaml", key.Object("data: {a: '1', b: 'on', c: text}"), "data:\n    a: \"1\"\n    b: \"on\"\n    c: text\n"},
		{"a.yaml", "plain: text", "plain: text"},
	} {
		if got, err := withKey(key).File(c.name, []byte(c.data)); string(got) != c.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", c.name, got, err, c.want)
		}
	}
}

func TestRefusalsQuoteNoValue(t *testing.T) {
	key := sopstest.NewKey(t)
	encrypted := key.Object(secret)
	for want, data := range map[string]string{
		"MAC does not match":                                              strings.Replace(encrypted, "name: db", "name: other", 1),
		"stringData.renamed was changed, or moved":                        strings.Replace(encrypted, "password:", "renamed:", 1),
		"stringData.extra has a plaintext value":                          strings.Replace(encrypted, "stringData:\n", "stringData:\n    extra: hunter2\n", 1),
		"not a well-formed":                                               "hunter2: [\n" + encrypted,
		"joins the documents":                                             encrypted + "---\n" + key.Object(secret),
		"none of the available keys decrypts it; it is encrypted to age1": sopstest.NewKey(t).Object(secret),
	} {
		if _, err := withKey(key).File("a.yaml", []byte(data)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnObjectMayHaveBeenEdited(t *testing.T) {
	key := sopstest.NewKey(t)
	for kind, remembered := range map[string]bool{"Secret": false, "ConfigMap": true} {
		u, d := &unstructured.Unstructured{}, withKey(key)
		if err := yaml.Unmarshal([]byte(key.Object(strings.Replace(secret, "Secret", kind, 1))), &u.Object); err != nil {
			t.Fatal(err)
		}
		u.SetNamespace("moved")
		err := d.Object(u)
		values, _, _ := unstructured.NestedStringMap(u.Object, "stringData")
		if err != nil || IsEncrypted(u) || values["password"] != "hunter2" || values["port"] != "5432" || slices.Contains(d.Secrets, "hunter2") != remembered {
			t.Errorf("%s: got %v, %v", kind, u.Object, err)
		}
	}
}

func TestAmbientKeysAreUsedOnlyWhenAskedFor(t *testing.T) {
	key := sopstest.NewKey(t)
	t.Setenv("SOPS_AGE_KEY", key.Identity)
	data := []byte(key.Object(secret))
	if _, err := new(Decrypter).File("a.yaml", data); !errors.Is(err, ErrNoKey) {
		t.Errorf("got %v", err)
	}
	if _, err := (&Decrypter{Keys: Keys{Ambient: true}}).File("a.yaml", data); err != nil {
		t.Error(err)
	}
}

func TestKeyGroupsNeedTheirThreshold(t *testing.T) {
	want := []byte("0123456789abcdef0123456789abcdef")
	m := getsops.Metadata{ShamirThreshold: 2}
	var identities [][]byte
	for _, share := range must.Get(shamir.Split(want, 3, 2)) {
		key := sopstest.NewKey(t)
		master := must.Get(sopsage.MasterKeyFromRecipient(key.Recipient))
		if err := master.Encrypt(share); err != nil {
			t.Fatal(err)
		}
		m.KeyGroups = append(m.KeyGroups, getsops.KeyGroup{master})
		identities = append(identities, []byte(key.Identity))
	}
	if got, err := (&Decrypter{Keys: Keys{Age: identities[1:]}}).dataKey(m); string(got) != string(want) {
		t.Errorf("two keys gave %q, %v", got, err)
	}
	if _, err := (&Decrypter{Keys: Keys{Age: identities[2:]}}).dataKey(m); !errors.Is(err, ErrNoKey) {
		t.Errorf("one key gave %v", err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	key := sopstest.NewKey(t)
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	object, dotenv := key.Object(secret), key.Dotenv("PASSWORD", "hunter2")
	for name, c := range map[string]struct{ clean, saved string }{
		"crlf.yaml":     {object, crlf(object)},
		"bom.yaml":      {object, "\ufeff" + object},
		"empty.yaml":    {object, "---\n# Nothing.\n---\n" + object + "---\n"},
		"unquoted.yaml": {object, strings.Replace(object, `"2025-01-01T00:00:00Z"`, "2025-01-01T00:00:00Z", 1)},
		"bytes.yaml":    {object, strings.Replace(object, "type:str", "type:bytes", 1)},
		"crlf.env":      {dotenv, crlf(dotenv)},
		"bom.env":       {dotenv, "\ufeff" + dotenv},
	} {
		want := must.Get(withKey(key).File(name, []byte(c.clean)))
		if got, err := withKey(key).File(name, []byte(c.saved)); string(got) != string(want) || c.saved == c.clean {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	key := sopstest.NewKey(t)
	object := key.Object(secret)
	var wide strings.Builder
	for i := range maxKeys + 1 {
		fmt.Fprintf(&wide, "  key%d: a\n", i)
	}
	for _, c := range []struct{ data, want string }{
		{"#" + strings.Repeat("a", maxSize) + "\n" + object, "limit of 5 MiB"},
		{"wide:\n" + wide.String() + object, "limit of 10,000 keys"},
		{strings.Repeat("sops_a=b\n", maxKeys) + key.Dotenv("A", "b"), "limit of 10,000 keys"},
		{object + "---\nloop: &loop [*loop]\n", "not a well-formed"},
	} {
		if _, err := withKey(key).File("a.yaml", []byte(c.data)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

// The type of a value is not authenticated, and no MAC covers an object.
func TestAValueCannotPassForAComment(t *testing.T) {
	key, u := sopstest.NewKey(t), &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(strings.Replace(key.Object(secret), "type:str", "type:comment", 1)), &u.Object); err != nil {
		t.Fatal(err)
	}
	if err := withKey(key).Object(u); err == nil {
		t.Errorf("got %v", u.Object)
	}
}

func TestASecretsKeyRunsNoPlugin(t *testing.T) {
	dir := t.TempDir()
	ran := filepath.Join(dir, "ran")
	for _, name := range []string{"age-plugin-test", "gpg"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n: >"+ran+"\n"), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir)
	t.Setenv("HOME", dir)
	t.Setenv("SOPS_AGE_KEY_CMD", "gpg")
	data := strings.Replace(sopstest.NewKey(t).Object(secret), "sops:\n", "sops:\n  pgp: [{fp: AB, enc: a, created_at: '2025-01-01T00:00:00Z'}]\n", 1)
	keys := KeysOf(map[string][]byte{"a.agekey": []byte(plugin.EncodeIdentity("test", nil)), "a.asc": nil})
	for _, keys.Ambient = range []bool{false, true} {
		_, err := (&Decrypter{Keys: keys}).File("a.yaml", []byte(data))
		if _, absent := os.Stat(ran); !errors.Is(err, ErrNoKey) || (absent == nil) != keys.Ambient {
			t.Errorf("with the process's keys %t: got %v and %v", keys.Ambient, err, absent)
		}
	}
}
