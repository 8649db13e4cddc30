package helmimport

import (
	"encoding/base64"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// splitResult is a release's values in two parts, which Helm's merge joins again.
type splitResult struct {
	plain, secret map[string]any
	secretPaths   []string
}

// splitValues moves what looks secret out of the values. A list moves as a whole, since Helm does not merge lists.
// objects are the release's, and show which values end up in its Secrets.
func splitValues(values map[string]any, objects []*object.Object) splitResult {
	split := splitResult{plain: runtime.DeepCopyJSON(values), secret: map[string]any{}}
	rendered := renderedTextsOf(objects)
	isSecret := func(leaf secret.Leaf) bool {
		return looksSecret(leaf) || isSecretData(values, leaf.Path) || rendered.onlyInSecrets(leaf)
	}
	for _, leaf := range secret.Leaves(values, isSecret) {
		path := upToList(values, leaf.Path)
		if value := path.In(split.plain); value != nil {
			_ = unstructured.SetNestedField(split.secret, value, path...) // The path crosses only maps.
			remove(split.plain, path)
			split.secretPaths = append(split.secretPaths, strings.Join(path, "."))
		}
	}
	return split
}

// without returns the plain values less those that the HelmChart sets itself.
func (s splitResult) without(leaves []secret.Leaf) map[string]any {
	plain := runtime.DeepCopyJSON(s.plain)
	for _, leaf := range leaves {
		remove(plain, leaf.Path)
	}
	return plain
}

// upToList cuts a path at the first list that it enters.
func upToList(values map[string]any, path secret.Path) secret.Path {
	for i := range path {
		if _, isList := path[:i].In(values).([]any); isList {
			return path[:i]
		}
	}
	return path
}

// remove deletes a value, and the maps that this leaves empty.
func remove(values map[string]any, path secret.Path) {
	if inner, isMap := values[path[0]].(map[string]any); isMap && len(path) > 1 {
		remove(inner, path[1:])
		if len(inner) > 0 {
			return
		}
	}
	delete(values, path[0])
}

var (
	// secretText matches a private key, a password's hash, a JSON web token, and a Secret's manifest.
	secretText = lazy.Regexp(`PRIVATE KEY( BLOCK)?-----|AGE-SECRET-KEY-|\$(2[abxy]|apr1|argon2\w*|[56])\$\S{16}|\beyJ[\w-]{10,}\.eyJ|\bkind["']?: *["']?Secret\b[\s\S]*\b(data|stringData)["']?:`)
	// Under keyMaterialKey, only keyMaterial is secret: a toleration has a key too.
	keyMaterialKey = lazy.Regexp(`\b(key|keys|salt|seed|pepper|auth)$`)
	keyMaterial    = lazy.Regexp(`^(base64:)?[\w+/=-]{16,}$`)
	// A webhook's address is all that it takes to post to it.
	webhookKey = lazy.Regexp(`web ?hook|\bslack\b`)
	webhookURL = lazy.Regexp(`^https://[^/]+/\S{16,}$`)
)

// looksSecret adds to the credentials that Keelson masks everywhere. Here a wrong guess only moves a value to another file.
func looksSecret(leaf secret.Leaf) bool {
	if secret.IsCredential(leaf) {
		return true
	}
	text, _ := leaf.Value.(string)
	decoded, _ := base64.StdEncoding.DecodeString(text) // What comes before an error may be a key too.
	isRandom := keyMaterial().MatchString(text) && strings.ContainsAny(text, "0123456789") && strings.Count(text, "-") != 1
	return secretText().MatchString(text) || secretText().Match(decoded) ||
		(isRandom && keyMaterialKey().MatchString(secret.KeyWords(leaf.Key))) ||
		(webhookURL().MatchString(text) && webhookKey().MatchString(secret.KeyWords(strings.Join(leaf.Path, " "))))
}

// isSecretData reports whether a path leads into the data of a Secret that the values hold, as under extraObjects.
func isSecretData(values map[string]any, path secret.Path) bool {
	for i, key := range path {
		if parent, _ := path[:i].In(values).(map[string]any); parent["kind"] == object.Secret.Kind && (key == "data" || key == "stringData") {
			return true
		}
	}
	return false
}

// renderedTexts are the values of a release's Secrets, and all other texts of its objects.
type renderedTexts struct {
	secret []string
	public string
}

func renderedTextsOf(objects []*object.Object) renderedTexts {
	others := slices.DeleteFunc(slices.Clone(objects), func(o *object.Object) bool { return o.Ref().GroupKind() == object.Secret })
	return renderedTexts{secret: object.SecretValues(objects...), public: strings.Join(secret.Public(others...), "\n")}
}

// onlyInSecrets reports whether the chart has put a value into a Secret, and into nothing else.
func (r renderedTexts) onlyInSecrets(leaf secret.Leaf) bool {
	// shortest is the length from which a value counts that is only a part of a Secret's, such as of a configuration file.
	const shortest = 12
	text := strings.TrimSpace(leaf.Text())
	decoded, err := base64.StdEncoding.DecodeString(text)
	holds := func(value string) bool {
		return strings.TrimSpace(value) == text || (err == nil && value == string(decoded)) || (len(text) >= shortest && strings.Contains(value, text))
	}
	return slices.ContainsFunc(r.secret, holds) && !secret.IsHarmless(leaf.Key, text) && (!fault.Distinctive(text) || !strings.Contains(r.public, text))
}

// settableKey matches the keys that a HelmChart's set can name with no escape but that of dots.
var settableKey = lazy.Regexp(`^[\w./-]+$`)

// integerChoices lists the sets of values that may have come from --set, the smallest first. Helm stores no
// difference between its integers and a file's floats, but a template prints a float of a million as 1e+06.
func integerChoices(plain map[string]any) [][]secret.Leaf {
	const printedWithExponent = 1e6
	all := secret.Leaves(plain, func(leaf secret.Leaf) bool {
		number, isNumber := leaf.Value.(float64)
		settable := len(upToList(plain, leaf.Path)) == len(leaf.Path) && !slices.ContainsFunc(leaf.Path, func(key string) bool { return !settableKey().MatchString(key) })
		return isNumber && number == math.Trunc(number) && math.Abs(number) <= math.MaxInt32 && settable
	})
	large := slices.DeleteFunc(slices.Clone(all), func(leaf secret.Leaf) bool { return math.Abs(leaf.Value.(float64)) < printedWithExponent })
	return slices.CompactFunc([][]secret.Leaf{nil, large, all}, func(a, b []secret.Leaf) bool { return len(a) == len(b) })
}

// withIntegers returns the values as a HelmChart has them that lists those leaves under set.
func withIntegers(values map[string]any, integers []secret.Leaf) map[string]any {
	values = runtime.DeepCopyJSON(values)
	for _, leaf := range integers {
		_ = unstructured.SetNestedField(values, int64(leaf.Value.(float64)), leaf.Path...) // The path crosses only maps.
	}
	return values
}
