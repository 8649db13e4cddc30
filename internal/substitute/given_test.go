package substitute

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFilesOfVariables(t *testing.T) {
	want := map[string]string{"A": "1.10", "B": "x # $y", "C": ""}
	for name, c := range map[string]struct{ text, failure string }{
		"plain.env":     {text: "A=1.10\nB='x # $y'\nC=\n"},
		"saved.env":     {text: "\ufeff# comment\r\n\r\nexport A = 1.10 # comment\r\nB=\"x # $y\" # comment\r\nC=''"},
		"map.YML":       {text: "\ufeff---\r\nA: &a 1.10\r\nB: 'x # $y'\r\n---\r\n---\r\nC:\r\n"},
		"map.json":      {text: `{"A": 1.10, "B": "x # $y", "C": ""}`},
		"twice.env":     {"A=hidden\n\nA=hidden", ":3: A is also defined at line 1"},
		"open.env":      {"A=1\nB=\"hidden\nhidden\"", ":2: a value in quotes must end with them"},
		"yaml.txt":      {"A: hidden", ":1: this is not NAME=VALUE"},
		"name.env":      {"hidden-name=1", ":1: a name has only"},
		"nested.yaml":   {"A: 1\nB: {c: hidden}", ":2: a variable's value must be"},
		"list.yaml":     {"- hidden", ":1: this is not a map"},
		"broken.yaml":   {"A: 1\nB: hidden: x", ":2: this is not valid YAML"},
		"encrypted.env": {"A=ENC[AES256_GCM,data:hidden]", " is encrypted"},
		"large.env":     {strings.Repeat("#", maxFileBytes+1), ": a file of variables may have 1 MiB"},
	} {
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := NewGiven([]string{path}, nil).Read()
		if c.failure == "" && (err != nil || !maps.Equal(got, want)) {
			t.Errorf("%s: got %q, %v", name, got, err)
		} else if c.failure != "" && (err == nil || !strings.Contains(err.Error(), name+c.failure) || strings.Contains(err.Error(), "hidden")) {
			t.Errorf("%s: got %v, want %q and no text of the file", name, err, c.failure)
		}
	}
}

func TestAStandInYieldsToADefault(t *testing.T) {
	v := Variables{Values: map[string]string{"A": "a"}, Lenient: true, StandIn: func(name string) string { return "<" + name + ">" }}
	if got, _, err := v.Text("${A} ${B:=b} ${C} $${D}"); err != nil || got != "a b <C> ${D}" {
		t.Errorf("got %q, %v", got, err)
	}
}
