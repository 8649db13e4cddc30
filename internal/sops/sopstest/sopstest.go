// Package sopstest encrypts as the sops program does, and stands in for the clouds' key services. It shares no
// code with the decryption.
package sopstest

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"filippo.io/age"
	sopsage "github.com/getsops/sops/v3/age"
	"go.yaml.in/yaml/v3"
)

const modified = "2025-01-01T00:00:00Z"

// Key is a master key.
type Key struct {
	// Identity is empty for a key of a key service, whose name is then in Recipient.
	Identity, Recipient string

	t testing.TB
	// kind is the list of the metadata that has the key, and entry its item for a data key.
	kind  string
	entry func(dataKey []byte) map[string]string
}

// NewKey makes an age key.
func NewKey(t testing.TB) *Key {
	identity, err := age.GenerateX25519Identity()
	k := &Key{Identity: identity.String(), Recipient: identity.Recipient().String(), t: t, kind: "age"}
	k.must(err)
	k.entry = func(dataKey []byte) map[string]string {
		master, err := sopsage.MasterKeyFromRecipient(k.Recipient)
		k.must(err)
		k.must(master.Encrypt(dataKey))
		return map[string]string{"recipient": k.Recipient, "enc": master.EncryptedKey}
	}
	return k
}

func (k *Key) must(err error) {
	if err != nil {
		k.t.Fatal(err)
	}
}

// dataKey returns a new one as it is recorded, and the function that encrypts with it.
func (k *Key) dataKey() (entry map[string]string, encrypt func(value, context string) string) {
	key := []byte(rand.Text() + rand.Text())[:32]
	block, err := aes.NewCipher(key)
	k.must(err)
	gcm, err := cipher.NewGCMWithNonceSize(block, 32)
	k.must(err)
	return k.entry(key), func(value, context string) string {
		nonce, text := []byte(rand.Text() + rand.Text())[:32], base64.StdEncoding.EncodeToString
		sealed := gcm.Seal(nil, nonce, []byte(value), []byte(context))
		return fmt.Sprintf("ENC[AES256_GCM,data:%s,iv:%s,tag:%s,type:str]", text(sealed[:len(value)]), text(nonce), text(sealed[len(value):]))
	}
}

// Object encrypts the data and stringData of one object, all of whose values must be strings.
func (k *Key) Object(manifest string) string {
	var document yaml.Node
	k.must(yaml.Unmarshal([]byte(manifest), &document))
	entry, encrypt := k.dataKey()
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
	item, err := json.Marshal(entry)
	k.must(err)
	return fmt.Sprintf("%ssops:\n  %s:\n  - %s\n  lastmodified: %q\n  mac: %s\n  encrypted_regex: ^(data|stringData)$\n  version: 3.11.0\n",
		data, k.kind, item, modified, encrypt(fmt.Sprintf("%X", mac.Sum(nil)), modified))
}

// Dotenv encrypts a file of one variable.
func (k *Key) Dotenv(name, value string) string {
	entry, encrypt := k.dataKey()
	var item strings.Builder
	for field, text := range entry {
		fmt.Fprintf(&item, "sops_%s__list_0__map_%s=%s\n", k.kind, field, strings.ReplaceAll(text, "\n", `\n`))
	}
	return fmt.Sprintf("%s=%s\n%ssops_lastmodified=%s\nsops_mac=%s\nsops_unencrypted_suffix=_unencrypted\n",
		name, encrypt(value, name+":"), &item, modified, encrypt(fmt.Sprintf("%X", sha512.Sum512([]byte(value))), modified))
}
