package helmchart

import (
	"encoding/json"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestSetIsTypedAsOnK3s(t *testing.T) {
	for _, c := range []struct{ set, want string }{
		{`{"a": 3}`, `{"a":3}`},
		{`{"a": -3, "b": 0}`, `{"a":-3,"b":0}`},
		{`{"a": "3", "b": "1.5", "c": "", "d": "007"}`, `{"a":"3","b":"1.5","c":"","d":"007"}`},
		{`{"a": "true", "b": "FALSE", "c": "Null", "d": "yes"}`, `{"a":true,"b":false,"c":null,"d":"yes"}`},
		{`{"a": "x,y=z"}`, `{"a":"x,y=z"}`},
		{`{"a": "x\\,y"}`, `{"a":"x,y"}`},
		{`{"a": "x\\\\,y"}`, `{"a":"x\\,y"}`},
		{`{"a": "x\\\\\\,y,,"}`, `{"a":"x\\,y,,"}`},
		{`{"a": "x\\y"}`, `{"a":"xy"}`},
		{`{"a": "{x,y}"}`, `{"a":["x,y"]}`},
		{`{"a": "$(NAME) $$ é"}`, `{"a":"$(NAME) $$ é"}`},
		{`{"a.b": 1, "a.c[1]": "x", "d\\.e": 2}`, `{"a":{"b":1,"c":[null,"x"]},"d.e":2}`},
		// The string wins although its key sorts first.
		{`{"a": "text", "a.b": 1}`, `{"a":"text"}`},
		{`{"a": 1, "a.b": "secret"}`, `set cannot assign "a.b"`},
		{`{"a[x]": "secret"}`, `set cannot assign "a[x]"`},
		{`{"a": "{secret"}`, `set cannot assign "a"`},
	} {
		var set map[string]intstr.IntOrString
		if err := json.Unmarshal([]byte(c.set), &set); err != nil {
			t.Fatal(err)
		}
		values := map[string]any{}
		err := assign(values, assignments(set))
		got, _ := json.Marshal(values)
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.HasPrefix(string(got), c.want) || strings.Contains(string(got), "secret") {
			t.Errorf("set %s gives %s, want %s", c.set, got, c.want)
		}
	}
}

// No text in set may reach another key, whatever commas and backslashes it has.
func FuzzSetAssignsOneKey(f *testing.F) {
	for _, seed := range []string{"plain", "x,b=y", `x\,b=y`, `x\\,b=y`, "{x,y}", `\`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		values := map[string]any{}
		if assign(values, assignments(map[string]intstr.IntOrString{"a": intstr.FromString(text)})) != nil {
			return
		}
		// As on k3s, Helm goes on reading keys after a list.
		delete(values, "a")
		if len(values) > 0 && !strings.HasPrefix(text, "{") {
			t.Errorf("%q also set %v", text, values)
		}
	})
}
