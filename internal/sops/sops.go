// Package sops decrypts files and objects that SOPS encrypted to age or PGP keys. It works in memory,
// asks no key service over the network, and puts no value in an error.
package sops

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// maxSize bounds one encrypted file or object, as Flux does.
const maxSize = 5 << 20

// Decrypter decrypts with one set of keys. It is not safe for concurrent use.
type Decrypter struct {
	Keys Keys
	// Secrets collects the values that were decrypted, but for those of Secrets.
	Secrets []string
	// InObjects holds those of them to look for in built objects: the values of objects and patches,
	// and of other files the ones that cannot turn up by chance.
	InObjects []string
	// Salts has a digest of the data key of each document, in order. Only who can decrypt a document knows its salt.
	Salts []string
}

type format int

const (
	binaryFormat format = iota
	yamlFormat
	jsonFormat
	dotenvFormat
	iniFormat
)

// formatNamed goes by a name's extension.
func formatNamed(name string) format {
	return map[string]format{
		".yaml": yamlFormat, ".yml": yamlFormat, ".json": jsonFormat, ".dockerconfigjson": jsonFormat, ".env": dotenvFormat, ".ini": iniFormat,
	}[filepath.Ext(name)]
}

// formatOf recognises an encrypted document by the way that it spells its MAC.
func formatOf(data []byte) (format, bool) {
	has := func(text string) bool { return bytes.Contains(data, []byte(text)) }
	switch {
	case !has("ENC[AES256_GCM,"):
	case has("\nsops_mac=ENC["):
		return dotenvFormat, true
	case has("\n[sops]"):
		return iniFormat, true
	case has("\nsops:") && has("mac: ENC["):
		return yamlFormat, true
	case has(`"sops":`) && (has(`"mac": "ENC[`) || has(`"mac":"ENC[`)) && json.Valid(data):
		return jsonFormat, true
	}
	return 0, false
}

// IsEncrypted reports whether an object is a SOPS document, or a Secret that holds one.
func IsEncrypted(u *unstructured.Unstructured) bool {
	return HasMetadata(u) || len(encryptedValues(u)) > 0
}

// HasMetadata reports whether an object is itself a SOPS document.
func HasMetadata(u *unstructured.Unstructured) bool {
	_, has, _ := unstructured.NestedFieldNoCopy(u.Object, "sops", "mac")
	return has
}

func encryptedValues(u *unstructured.Unstructured) map[string][]byte {
	if u.GroupVersionKind().GroupKind() != object.Secret {
		return nil
	}
	found := map[string][]byte{}
	values, _ := u.Object["data"].(map[string]any)
	for key, value := range values {
		text, _ := value.(string)
		data, _ := base64.StdEncoding.DecodeString(text) // What is not base64 is not encrypted.
		if _, encrypted := formatOf(data); encrypted {
			found[key] = data
		}
	}
	return found
}

// File decrypts a file and checks its MAC. The result has the format of name's extension. Data that
// is not encrypted is returned as it is.
func (d *Decrypter) File(name string, data []byte) ([]byte, error) {
	from, encrypted := formatOf(data)
	if !encrypted {
		return data, nil
	}
	return d.decrypt(data, from, formatNamed(name), true)
}

// Object decrypts a built object in place, or else each value of a Secret that is a SOPS document.
// An object's MAC is not checked, since kustomize has edited it; each value is still authenticated.
func (d *Decrypter) Object(u *unstructured.Unstructured) error {
	if !HasMetadata(u) {
		for key, data := range encryptedValues(u) {
			plain, err := d.File(key, data)
			if err != nil {
				return fmt.Errorf("key %s: %w", key, err)
			}
			u.Object["data"].(map[string]any)[key] = base64.StdEncoding.EncodeToString(plain)
		}
		return nil
	}
	data, err := json.Marshal(u.Object)
	if err == nil {
		data, err = d.decrypt(data, jsonFormat, jsonFormat, false)
	}
	if err != nil {
		return err
	}
	var fields map[string]any
	if utiljson.Unmarshal(data, &fields) != nil {
		return errors.New("what was decrypted is not an object")
	}
	u.Object = fields
	return nil
}

// remember keeps decrypted values, also as what they stand for if they are base64.
func (d *Decrypter) remember(values []string, ofObject bool) {
	for _, value := range values {
		d.Secrets = append(d.Secrets, value)
		if ofObject {
			d.InObjects = append(d.InObjects, value)
		} else if fault.Distinctive(value) {
			d.InObjects = append(d.InObjects, value, base64.StdEncoding.EncodeToString([]byte(value)))
		}
		if plain, err := base64.StdEncoding.DecodeString(value); err == nil && utf8.Valid(plain) {
			d.Secrets = append(d.Secrets, string(plain))
		}
	}
}

// IsCiphertext reports whether a value is one that SOPS has encrypted.
func IsCiphertext(value string) bool { return strings.HasPrefix(value, "ENC[AES256_GCM,") }
