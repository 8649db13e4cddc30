package secret

import (
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/lazy"
	"github.com/keelson-dev/keelson/internal/object"
)

var (
	keyWord = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	// credentialKey and ambiguousKey match the words of a key, in lower case and joined by spaces.
	credentialKey = lazy.Regexp(`(password|passwd|passphrase|token|^(proxy )?authorization|\bpass|\bpwd?|` +
		`(api|app|access|private|licen[sc]e|encryption|signing|master|account|auth|secret access) ?key|` +
		`(client|api|app|jwt|shared|cookie|session|signing|hmac|consumer) ?secret)s?( hash| b| base| value)?$`)
	ambiguousKey = lazy.Regexp(`(secret|secret ?key|credential|\bcreds|\bdsn|connection ?string)s?$`)
	// referenceKey matches a key that names where a credential is, or is a switch.
	referenceKey = lazy.Regexp(`^(existing|use|enable|create|automount|mount|allow|require|proxy) .*(secret|credential)s?$|^(existing|max|min|num) |^(proxy|fastcgi|uwsgi|grpc) pass$|` +
		`\b(existing|pull|tls|cert|certs|certificate|ca|from|config|env|external|credentials|auth|password|token|admin) secrets?$`)
	// descriptionKey matches an entry beside a secret that describes it.
	descriptionKey = lazy.Regexp(`\b(name|names|namespace|key|keys|ref|path|file|dir|type|kind|mode|provider|source|version|url|host|port|user|username|secret|class|id|length)$`)
	placeholder    = lazy.Regexp(`^(\$\{.*\}|\$\(.*\)|\$[A-Z_]+|\{\{.*\}\}|ENC\[.*\]|\*\*\*|(/[a-z0-9_.-]+){2,}|(?i:true|false|null|none)|)$`)
)

// KeyWords returns the words of a key in any naming style, in lower case and joined by spaces.
func KeyWords(key string) string {
	return strings.ToLower(strings.Join(keyWord.FindAllString(key, -1), " "))
}

// IsCredentialKey reports whether a key, such as adminPassword or API_TOKEN, is for a credential.
func IsCredentialKey(key string) bool {
	words := KeyWords(key)
	return credentialKey().MatchString(words) && !referenceKey().MatchString(words)
}

// MayBeCredentialKey also accepts keys such as secret, which some charts use for the name of a Secret.
func MayBeCredentialKey(key string) bool {
	if !mentionsCredential(key) {
		return false
	}
	words := KeyWords(key)
	return (credentialKey().MatchString(words) || ambiguousKey().MatchString(words)) && !referenceKey().MatchString(words)
}

// mentionsCredential is a quick test that every credential key, and every text with one, passes.
func mentionsCredential(text string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc([]string{"pass", "pw", "token", "key", "secret", "cred", "dsn", "connection", "authorization"}, func(part string) bool { return strings.Contains(text, part) })
}

// describingKey returns the Key of a map's entry.
func describingKey(parent string, entries map[string]any, key string) string {
	name, _ := entries["name"].(string)
	_, isText := entries[key].(string)
	switch {
	case key == "secretKey" && entries["remoteRef"] != nil: // An ExternalSecret names a key of its Secret so.
		return "name"
	case key == "value" && name != "" && !MayBeCredentialKey(parent):
		return name
	case key == "value":
		return parent
	case isText && slices.Contains([]string{"secret", "secrets", "passwords", "tokens", "credentials"}, parent) &&
		!MayBeCredentialKey(key) && !descriptionKey().MatchString(KeyWords(key)):
		return parent
	}
	return key
}

// keyOfItem returns the Key of a list's item: the flag before it, as in [--password, TEXT], or else the list's.
func keyOfItem(parent string, items []any, i int) string {
	if i == 0 {
		return parent
	}
	flag, _ := items[i-1].(string)
	text, _ := items[i].(string)
	if strings.HasPrefix(flag, "-") && !strings.ContainsAny(flag, "= ") && !strings.HasPrefix(text, "--") && MayBeCredentialKey(flag) {
		return flag
	}
	return parent
}

// IsCredential reports whether a value is, or is a text that holds, a credential in clear.
func IsCredential(leaf Leaf) bool { return len(Credentials(leaf)) > 0 }

// Credentials returns the value of a credential key, or else the credentials within a text.
func Credentials(leaf Leaf) []string {
	if isUnderKey(leaf, MayBeCredentialKey) {
		return []string{leaf.Text()}
	}
	text, _ := leaf.Value.(string)
	var found []string
	for _, inner := range embedded(text, MayBeCredentialKey) {
		found = append(found, inner.Text())
	}
	for _, span := range assignments(text) {
		found = append(found, text[span[0]:span[1]])
	}
	return append(found, inURLs(text)...)
}

// inURLs returns the passwords and tokens of the URLs in a text.
func inURLs(text string) (found []string) {
	hidden := fault.HideInURLs(text, isSecretParameter)
	if hidden == text {
		return nil
	}
	for _, span := range spansBetween(text, strings.Split(hidden, object.Masked)) {
		credential := text[span[0]:span[1]]
		if _, password, hasUser := strings.Cut(credential, ":"); hasUser {
			credential = password
		}
		if !placeholder().MatchString(credential) && !strings.HasPrefix(credential, "{{") {
			found = append(found, credential)
		}
	}
	return found
}

// CertainCredential returns the key of a value that is surely a credential in clear: by its key, by
// a key of the YAML or JSON that it holds, or as the login of a URL. It returns "" for any other.
func CertainCredential(leaf Leaf) (key string) {
	text, _ := leaf.Value.(string)
	if isUnderKey(leaf, IsCredentialKey) {
		return leaf.Key
	}
	if inner := embedded(text, IsCredentialKey); len(inner) > 0 {
		return inner[0].Key
	}
	if len(inURLs(text)) > 0 {
		return leaf.Key
	}
	return ""
}

func isUnderKey(leaf Leaf, isKey func(string) bool) bool {
	return isKey(leaf.Key) && !placeholder().MatchString(strings.TrimSpace(leaf.Text()))
}

func isSecretParameter(name string) bool {
	words := KeyWords(name)
	return MayBeCredentialKey(name) || slices.Contains([]string{"key", "sig", "signature", "auth", "authorization", "code", "jwt"}, words[strings.LastIndexByte(words, ' ')+1:])
}

// embedded returns the credentials of a text that is YAML or JSON.
func embedded(text string, isKey func(string) bool) []Leaf {
	var document any
	if !strings.Contains(text, ":") || !mentionsCredential(text) || yaml.Unmarshal([]byte(text), &document) != nil {
		return nil
	}
	if _, isText := document.(string); isText {
		return nil
	}
	var found []Leaf
	for _, leaf := range Leaves(map[string]any{"": document}, func(Leaf) bool { return true }) {
		if isUnderKey(leaf, isKey) {
			found = append(found, leaf)
		} else if inner, isText := leaf.Value.(string); isText && len(inner) < len(text) {
			found = append(found, embedded(inner, isKey)...)
		}
	}
	return found
}

var assignment = lazy.Regexp(`(?m)(?:(?:^[ \t#-]*|[{,] *)["']?([\w.-]+)["']?:[ \t]*|([\w.-]+) ?= ?)(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|([^\s"'|>{\[<%$=][^\s,;&}"']*))`)

// assignments finds the values in `password: x` and `--token=x`, in a text of any format.
func assignments(text string) (spans []Span) {
	if !strings.ContainsAny(text, ":=") || !mentionsCredential(text) {
		return nil
	}
	for from := 0; from < len(text); {
		match := assignment().FindStringSubmatchIndex(text[from:])
		if match == nil {
			break
		}
		key := text[from+max(match[2], match[4]) : from+max(match[3], match[5])]
		value := Span{from + max(match[6], match[8], match[10]), from + max(match[7], match[9], match[11])}
		// In "secret:v1" the colon belongs to an image or an address.
		glued := match[2] >= 0 && value[0] == from+match[3]+1
		from = value[0]
		if MayBeCredentialKey(key) && !glued && !placeholder().MatchString(text[value[0]:value[1]]) {
			spans, from = append(spans, value), value[1]
		}
	}
	return spans
}

// hideCredentials masks the value of a credential key, and the credentials within any other text.
func hideCredentials(leaf Leaf) any {
	text, isText := leaf.Value.(string)
	if isUnderKey(leaf, MayBeCredentialKey) {
		return object.Masked
	} else if !isText {
		return leaf.Value
	}
	// Parsing finds block scalars and name-value pairs, but not where they are.
	var unplaced []string
	spans := assignments(text)
	for _, inner := range embedded(text, MayBeCredentialKey) {
		if !slices.ContainsFunc(spans, func(span Span) bool { return text[span[0]:span[1]] == inner.Text() }) {
			unplaced = append(unplaced, inner.Text())
		}
	}
	if slices.ContainsFunc(unplaced, func(credential string) bool { return fault.Redact(text, []string{credential}) == text }) {
		return object.Masked
	}
	if len(unplaced) > 0 {
		text = fault.Redact(text, unplaced)
		spans = assignments(text)
	}
	return fault.HideInURLs(replaceSpans(text, spans, object.Masked), isSecretParameter)
}

// ReplaceCredentials returns a value with stand-ins for the credentials in it.
func ReplaceCredentials(leaf Leaf, standIn func(any) any) any {
	text, isText := leaf.Value.(string)
	credentials := Credentials(leaf)
	if len(credentials) == 0 {
		return leaf.Value
	}
	if !isText || slices.ContainsFunc(credentials, func(credential string) bool { return !strings.Contains(text, credential) }) {
		return standIn(leaf.Value)
	}
	var pairs []string
	for _, credential := range credentials {
		pairs = append(pairs, credential, standIn(credential).(string))
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

var (
	harmlessKey  = lazy.Regexp(`\b(name|namespace|override|user|username|login|host|hostname|port|domain|database|db|region|type)s?$`)
	certificates = lazy.Regexp(`^(\s*-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----)+\s*$`)
	switchOrSize = lazy.Regexp(`^(?i:true|false|\d{1,3}|[^\pL\pN]{0,3}|\s*)$`)
)

// IsHarmless reports whether a value is plainly no secret, even in a Secret: a name, an address without
// a login, a switch, a small number or a certificate.
func IsHarmless(key, text string) bool {
	if IsCredential(Leaf{Key: key, Value: text}) {
		return false
	}
	return switchOrSize().MatchString(text) || harmlessKey().MatchString(KeyWords(key)) || certificates().MatchString(text)
}
