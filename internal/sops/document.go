package sops

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// The sops module opens the data key. Its own walk over a document is not used, because that
// package imports the clients of five cloud key services.

// metadata is a document's field sops.
type metadata struct {
	Group     keyGroup   `yaml:",inline"`
	Groups    []keyGroup `yaml:"key_groups"`
	Threshold int        `yaml:"shamir_threshold"`

	LastModified     string `yaml:"lastmodified"`
	MAC              string `yaml:"mac"`
	MACOnlyEncrypted bool   `yaml:"mac_only_encrypted"`

	UnencryptedSuffix       string `yaml:"unencrypted_suffix"`
	EncryptedSuffix         string `yaml:"encrypted_suffix"`
	UnencryptedRegex        string `yaml:"unencrypted_regex"`
	EncryptedRegex          string `yaml:"encrypted_regex"`
	UnencryptedCommentRegex string `yaml:"unencrypted_comment_regex"`
	EncryptedCommentRegex   string `yaml:"encrypted_comment_regex"`
}

// encrypts reports whether the value at a path is one that SOPS encrypts. Where comments decide
// that, which kustomize drops, it goes by the value.
func (m *metadata) encrypts(path []string, value string) bool {
	ends := func(suffix string) bool {
		return slices.ContainsFunc(path, func(key string) bool { return strings.HasSuffix(key, suffix) })
	}
	matches := func(pattern string) bool {
		compiled, err := regexp.Compile(pattern)
		return err == nil && slices.ContainsFunc(path, compiled.MatchString)
	}
	switch {
	case m.UnencryptedCommentRegex+m.EncryptedCommentRegex != "":
		return IsCiphertext(value)
	case m.EncryptedRegex != "":
		return matches(m.EncryptedRegex)
	case m.UnencryptedRegex != "":
		return !matches(m.UnencryptedRegex)
	case m.EncryptedSuffix != "":
		return ends(m.EncryptedSuffix)
	}
	return m.UnencryptedSuffix == "" || !ends(m.UnencryptedSuffix)
}

// ErrMixed is the error for a stream whose documents were not encrypted together.
var ErrMixed = errors.New("it joins the documents of several files")

var errMalformed = errors.New("it is not a well-formed SOPS document")

func (d *Decrypter) decrypt(data []byte, from, to format, checkMAC bool) ([]byte, error) {
	if len(data) > maxSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB for what is encrypted", maxSize>>20)
	}
	documents, err := parse(data, from)
	o := &opening{mac: sha512.New()}
	if err != nil || len(documents) == 0 || field(documents[0], "sops").Decode(&o.metadata) != nil {
		return nil, errMalformed // A parser's message may quote the text.
	}
	if slices.ContainsFunc(documents, func(other *yaml.Node) bool { return field(field(other, "sops"), "mac").Value != o.MAC }) {
		return nil, ErrMixed
	}
	if o.key, err = d.dataKey(&o.metadata); err != nil {
		return nil, err
	}
	d.Salts = append(d.Salts, fmt.Sprintf("%x", sha256.Sum256(append([]byte("keelson salt"), o.key...))))
	if o.MACOnlyEncrypted {
		seed := sha256.Sum256([]byte("sops"))
		o.mac.Write(seed[:])
	}
	for _, document := range documents {
		removeField(document, "sops")
		o.values = nil
		if err := o.walk(document, nil); err != nil {
			return nil, err
		}
		// A Secret is masked as a whole. Looking for its values elsewhere would only blank out common words.
		if field(document, "kind").Value != "Secret" {
			d.remember(o.values, field(document, "kind").Value != "")
		}
	}
	if checkMAC && !o.macHolds() {
		return nil, errors.New("it was changed without sops, so its MAC does not match; edit it with sops")
	}
	return emit(documents, to)
}

// opening is one document, or one stream of them, being decrypted in place.
type opening struct {
	metadata
	key    []byte
	mac    hash.Hash
	values []string
}

func (o *opening) walk(node *yaml.Node, path []string) error {
	switch node.Kind {
	case yaml.MappingNode:
		o.openComments(node, path)
		for i := 0; i+1 < len(node.Content); i += 2 {
			key, value := node.Content[i], node.Content[i+1]
			if IsCiphertext(strings.TrimPrefix(value.LineComment, "#")) { // The sops program moves it above the key.
				key.HeadComment, value.LineComment = joinComments(key.HeadComment, value.LineComment), ""
			}
			o.openComments(key, path)
			o.openComments(value, path)
			if err := o.walk(value, append(slices.Clip(path), key.Value)); err != nil {
				return err
			}
		}
	case yaml.SequenceNode:
		return o.walkItems(node, path)
	case yaml.ScalarNode:
		return o.openScalar(node, path)
	default:
		return errMalformed // SOPS writes no aliases.
	}
	return nil
}

// walkItems also turns back into comments the items that were made of them.
func (o *opening) walkItems(list *yaml.Node, path []string) error {
	var items []*yaml.Node
	var comments []string
	for _, item := range list.Content {
		if IsCiphertext(item.Value) && strings.HasSuffix(item.Value, ",type:comment]") {
			text, _, _ := o.open(item.Value, context(path)) // A comment that does not open is dropped.
			comments = append(comments, "#"+text)
			continue
		}
		if err := o.walk(item, path); err != nil {
			return err
		}
		if len(comments) > 0 {
			item.HeadComment, comments = strings.Join(comments, "\n"), nil
		}
		items = append(items, item)
	}
	list.Content, list.FootComment = items, joinComments(strings.Join(comments, "\n"), list.FootComment)
	return nil
}

func (o *opening) openComments(node *yaml.Node, path []string) {
	for _, comment := range []*string{&node.HeadComment, &node.LineComment, &node.FootComment} {
		lines := strings.Split(*comment, "\n")
		for i, line := range lines {
			if text, _, err := o.open(strings.TrimLeft(line, "#; "), context(path)); err == nil {
				lines[i] = "#" + text
			}
		}
		*comment = strings.Join(lines, "\n")
	}
}

var tagOfType = map[string]string{"str": "!!str", "bytes": "!!str", "int": "!!int", "float": "!!float", "bool": "!!bool", "time": "!!timestamp"}

func (o *opening) openScalar(node *yaml.Node, path []string) error {
	if node.Value == "" || node.ShortTag() == "!!null" {
		return nil
	}
	if !o.encrypts(path, node.Value) {
		if !o.MACOnlyEncrypted {
			o.mac.Write([]byte(canonical(node)))
		}
		return nil
	}
	if !IsCiphertext(node.Value) {
		return fmt.Errorf("%s holds a clear value where SOPS encrypts; edit it with sops, and let no patch change it", strings.Join(path, "."))
	}
	text, kind, err := o.open(node.Value, context(path))
	if err != nil || tagOfType[kind] == "" {
		return fmt.Errorf("the value of %s was changed, or moved there from another field or file; edit it with sops", strings.Join(path, "."))
	}
	o.mac.Write([]byte(text))
	node.Value, node.Tag, node.Style = text, tagOfType[kind], 0
	switch {
	case kind == "bool":
		node.Value = strings.ToLower(text)
	case !slices.Contains([]string{"apiVersion", "kind", "metadata"}, path[0]):
		o.values = append(o.values, text)
	}
	if kind == "float" {
		node.Tag = "" // A whole one is written without a point.
	} else if node.Tag == "!!str" {
		// As the encoder would write it, with quotes around what older readers take for a boolean.
		var encoded yaml.Node
		if encoded.Encode(text) == nil && encoded.Tag == "!!str" {
			node.Style = encoded.Style
		}
	}
	return nil
}

// canonical is a clear value as the MAC covers it.
func canonical(node *yaml.Node) string {
	var value any
	_ = node.Decode(&value) // Then it is covered as it is written.
	switch value := value.(type) {
	case bool:
		return map[bool]string{true: "True", false: "False"}[value]
	case int:
		return strconv.Itoa(value)
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case time.Time:
		return value.Format(time.RFC3339Nano)
	}
	return node.Value
}

func (o *opening) macHolds() bool {
	modified, err := time.Parse(time.RFC3339, o.LastModified)
	if err != nil {
		return false
	}
	recorded, _, err := o.open(o.MAC, modified.Format(time.RFC3339))
	return err == nil && recorded == fmt.Sprintf("%X", o.mac.Sum(nil))
}

// context is what ties a value to its place.
func context(path []string) string { return strings.Join(path, ":") + ":" }

var ciphertext = regexp.MustCompile(`^ENC\[AES256_GCM,data:([^,]+),iv:([^,]+),tag:([^,]+),type:(\w+)\]`)

func (o *opening) open(value, context string) (text, kind string, err error) {
	match := ciphertext.FindStringSubmatch(value)
	if match == nil {
		return "", "", errMalformed
	}
	var parts [3][]byte // data, nonce, tag
	for i := range parts {
		if parts[i], err = base64.StdEncoding.DecodeString(match[i+1]); err != nil {
			return "", "", err
		}
	}
	block, err := aes.NewCipher(o.key)
	if err != nil {
		return "", "", err
	}
	gcm, err := cipher.NewGCMWithNonceSize(block, len(parts[1]))
	if err != nil {
		return "", "", err
	}
	plain, err := gcm.Open(nil, parts[1], append(parts[0], parts[2]...), []byte(context))
	return string(plain), match[4], err
}
