package object

import (
	"encoding/base64"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Masked stands in for a secret value in anything that is shown.
const Masked = "***"

// StandIn is the text that a rehearsal has for a value which only the real cluster knows. It fits most names and hosts.
const StandIn = "stand-in"

// FoldStringData moves a Secret's stringData into its data, as the API server does. Only then do
// a manifest and the live object compare, and only then does dropping a key remove it.
func FoldStringData(u *unstructured.Unstructured) {
	plain, _ := u.Object["stringData"].(map[string]any)
	if u.GroupVersionKind().GroupKind() != Secret || len(plain) == 0 {
		return
	}
	data, _ := u.Object["data"].(map[string]any)
	if data == nil {
		data = map[string]any{}
		u.Object["data"] = data
	}
	for key, value := range plain {
		if text, ok := value.(string); ok {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(plain, key)
		}
	}
	if len(plain) == 0 {
		delete(u.Object, "stringData")
	}
}

// SecretValues returns the plain values of the Secrets among the objects.
func SecretValues(objects ...*Object) []string {
	var values []string
	for _, o := range objects {
		if o.Ref().GroupKind() != Secret {
			continue
		}
		content := o.ToUnstructured().Object
		for _, field := range []string{"data", "stringData"} {
			entries, _ := content[field].(map[string]any)
			for _, entry := range entries {
				text := fmt.Sprint(entry)
				if plain, err := base64.StdEncoding.DecodeString(text); field == "data" && err == nil {
					text = string(plain)
				}
				values = append(values, text)
			}
		}
	}
	return values
}
