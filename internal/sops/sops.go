// Package sops decrypts files and objects that SOPS has encrypted, with the sops module. It works in memory,
// decides which credential may go to which key service, and puts no value in an error.
package sops

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// Decrypter decrypts with one set of keys. It is not safe for concurrent use.
type Decrypter struct {
	Keys Keys
	// Services is nil where no key service may be asked.
	Services *Services
	// StandIn, if set, is told of each document that no key opens, whose values then get stand-ins.
	StandIn func()
	// Secrets collects the values that were decrypted, but for those of Secrets.
	Secrets []string
	// InObjects holds those of them to look for in built objects: the values of objects and patches,
	// and of other files the ones that cannot turn up by chance.
	InObjects []string
	// Salts has a digest of the data key of each document, in order. Only who can decrypt a document knows its salt.
	Salts []string

	// ambientHangs is set once a program that holds the process's own keys has not answered.
	ambientHangs bool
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
	return d.decrypt(data, from, formatNamed(name), false)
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
		data, err = d.decrypt(data, jsonFormat, jsonFormat, true)
	}
	if err != nil {
		return err
	}
	var fields map[string]any
	if utiljson.Unmarshal(data, &fields) != nil {
		return errors.New("the decrypted content is not an object")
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
