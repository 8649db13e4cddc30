// Package sopstest encrypts as the sops program does. It shares no code with the decryption.
package sopstest

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"filippo.io/age"
	sopsage "github.com/getsops/sops/v3/age"
	"go.yaml.in/yaml/v3"
)

const modified = "2025-01-01T00:00:00Z"

// Key is an age key.
type Key struct {
	Identity, Recipient string

	t testing.TB
}

// NewKey makes a key.
func NewKey(t testing.TB) *Key {
	identity, err := age.GenerateX25519Identity()
	k := &Key{Identity: identity.String(), Recipient: identity.Recipient().String(), t: t}
	k.must(err)
	return k
}

func (k *Key) must(err error) {
	if err != nil {
		k.t.Fatal(err)
	}
}

// dataKey returns a new one as it is recorded, and the function that encrypts with it.
func (k *Key) dataKey() (wrapped string, encrypt func(value, context string) string) {
	key := []byte(rand.Text() + rand.Text())[:32]
	master, err := sopsage.MasterKeyFromRecipient(k.Recipient)
	k.must(err)
	k.must(master.Encrypt(key))
	block, err := aes.NewCipher(key)
	k.must(err)
	gcm, err := cipher.NewGCMWithNonceSize(block, 32)
	k.must(err)
	return master.EncryptedKey, func(value, context string) string {
		nonce, text := []byte(rand.Text() + rand.Text())[:32], base64.StdEncoding.EncodeToString
		sealed := gcm.Seal(nil, nonce, []byte(value), []byte(context))
		return fmt.Sprintf("ENC[AES256_GCM,data:%s,iv:%s,tag:%s,type:str]", text(sealed[:len(value)]), text(nonce), text(sealed[len(value):]))
	}
}

// Object encrypts the data and stringData of one object, all of whose values must be strings.
func (k *Key) Object(manifest string) string {
	var document yaml.Node
	k.must(yaml.Unmarshal([]byte(manifest), &document))
	wrapped, encrypt := k.dataKey()
	mac := sha512.New()
	var walk func(node *yaml.Node, path string)
	walk = func(node *yaml.Node, path string) {
		node.Style = 0
		for i := 0; i < len(node.Content); i += 2 {
			walk(node.Content[i+1], path+node.Content[i].Value+":")
		}
		mac.Write([]byte(node.Value))
		if node.Kind == yaml.ScalarNode && (strings.HasPrefix(path, "data:") || strings.HasPrefix(path, "stringData:")) {
			node.Value = encrypt(node.Value, path)
		}
	}
	walk(document.Content[0], "")
	data, err := yaml.Marshal(&document)
	k.must(err)
	return fmt.Sprintf("%ssops:\n  age:\n  - recipient: %s\n    enc: %q\n  lastmodified: %q\n  mac: %s\n  encrypted_regex: ^(data|stringData)$\n  version: 3.11.0\n",
		data, k.Recipient, wrapped, modified, encrypt(fmt.Sprintf("%X", mac.Sum(nil)), modified))
}

// Dotenv encrypts a file of one variable.
func (k *Key) Dotenv(name, value string) string {
	wrapped, encrypt := k.dataKey()
	return fmt.Sprintf("%s=%s\nsops_age__list_0__map_enc=%s\nsops_age__list_0__map_recipient=%s\nsops_lastmodified=%s\nsops_mac=%s\nsops_unencrypted_suffix=_unencrypted\n",
		name, encrypt(value, name+":"), strings.ReplaceAll(wrapped, "\n", `\n`), k.Recipient, modified, encrypt(fmt.Sprintf("%X", sha512.Sum512([]byte(value))), modified))
}
