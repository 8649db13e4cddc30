package helmimport

import (
	"cmp"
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

// without returns the plain values less those that the HelmChart sets itself. An item of a list leaves a null in its place.
func (s splitResult) without(leaves []secret.Leaf) map[string]any {
	plain := runtime.DeepCopyJSON(s.plain)
	for _, leaf := range leaves {
		if len(upToList(plain, leaf.Path)) == len(leaf.Path) {
			remove(plain, leaf.Path)
		}
	}
	return secret.MapLeaves(plain, func(leaf secret.Leaf) any {
		if hasLeaf(leaves, leaf.Path) {
			return nil
		}
		return leaf.Value
	})
}

// quoting returns both parts with those numbers as strings.
func (s splitResult) quoting(numbers []secret.Leaf) splitResult {
	return splitResult{retyped(s.plain, nil, numbers), retyped(s.secret, nil, numbers), s.secretPaths}
}

// settableKey matches the keys that a HelmChart's set can name with no escape but that of dots.
var settableKey = lazy.Regexp(`^[\w./-]+$`)

// fitsSet reports whether an integer can go into a HelmChart's set, which is in clear and has 32 bits.
func (s splitResult) fitsSet(number secret.Leaf) bool {
	return number.Path.In(s.plain) != nil && math.Abs(number.Value.(float64)) <= math.MaxInt32 &&
		!slices.ContainsFunc(number.Path, func(key string) bool { return !settableKey().MatchString(key) })
}

// setKey writes the path of a plain value as Helm's --set takes it.
func (s splitResult) setKey(path secret.Path) string {
	var text strings.Builder
	for i, key := range path {
		if _, inList := path[:i].In(s.plain).([]any); inList {
			text.WriteString("[" + key + "]")
		} else {
			text.WriteString("." + strings.ReplaceAll(key, ".", `\.`))
		}
	}
	return text.String()[1:]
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
	// loginText matches the value of an Authorization header, and the login in a DSN that is no URL, as MySQL and Oracle have.
	loginText = lazy.Regexp(`(?i:\bbearer) +[\w+/=.~-]{8,}|\bBasic +[\w+/]*([0-9+/=]|\w[A-Z])|` +
		`(^|[\s="'])[\w.-]+:[^\s/]\S*@(\w*\(.*\)|[\w.-]*)(:\d+)?/|\bjdbc:oracle:\w+:\w+/\S+@`)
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
	return secretText().MatchString(text) || secretText().Match(decoded) || loginText().MatchString(text) ||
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
	text := strings.TrimSpace(leaf.Text())
	if secret.IsHarmless(leaf.Key, text) {
		return false
	}
	// A template prints a number in either form, and YAML doubles an apostrophe.
	forms := append(fault.Leaves(leaf.Value), text, strings.ReplaceAll(text, "'", "''"))
	decoded, err := base64.StdEncoding.DecodeString(text)
	isWhole := func(value string) bool {
		return slices.Contains(forms, strings.TrimSpace(value)) || (err == nil && value == string(decoded))
	}
	isPart := func(value string) bool {
		return slices.ContainsFunc(forms, func(form string) bool { return holds(value, form) })
	}
	// A plain word that is all of a Secret's value may be elsewhere by chance.
	return (slices.ContainsFunc(r.secret, isWhole) && !fault.Distinctive(text)) ||
		(slices.ContainsFunc(r.secret, func(value string) bool { return isWhole(value) || isPart(value) }) && !r.isPublic(forms))
}

// isPublic reports whether the other objects have every line of a value, in one of its forms.
func (r renderedTexts) isPublic(forms []string) bool {
	return slices.ContainsFunc(forms, func(form string) bool {
		return !slices.ContainsFunc(strings.Split(form, "\n"), func(line string) bool { return !strings.Contains(r.public, strings.TrimSpace(line)) })
	})
}

// holds reports whether a text has a value in any usual encoding. Of several lines, which may be indented there, it looks for the longest.
func holds(text, value string) bool {
	longest := slices.MaxFunc(strings.Split(value, "\n"), func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	return fault.Redact(text, []string{longest}) != text || (longest != value && strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(value))))
}
