package sops

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	getsops "github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/aes"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/keyservice"

	"github.com/keelson-dev/keelson/internal/lazy"
)

const (
	// secretFields is what is encrypted of a Secret. The rest must stay readable for kustomize.
	secretFields = "^(data|stringData)$"
	// formatVersion is the version of the sops program whose files are written.
	formatVersion = "3.13.3"
)

var encryptedKind = lazy.Regexp(`(?m)^(kind: |\s"kind": ")ENC\[`)

// HidesKind reports whether a file is encrypted so that not even the kinds of its objects can be read.
func HidesKind(data []byte) bool { return encryptedKind().Match(data) }

// Rule is a creation rule of a .sops.yaml.
type Rule struct{ config *config.Config }

// RuleFor returns the rule that the nearest .sops.yaml has for a file, which need not exist, or nil.
func RuleFor(name string) (*Rule, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	file, _ := config.FindConfigFile(filepath.ToSlash(name)) // It fails only if there is none.
	if file == "" {
		return nil, nil
	}
	found, err := config.LoadCreationRuleForFile(file, name, nil)
	switch {
	case err != nil && !strings.Contains(err.Error(), "no matching creation rules"):
		return nil, fmt.Errorf("%s: %w", file, err)
	case found == nil:
		return nil, nil
	}
	for _, group := range found.KeyGroups {
		if len(group) == 0 {
			return nil, fmt.Errorf("%s: the rule for %s has no keys", file, filepath.Base(name))
		}
	}
	return &Rule{found}, nil
}

// EncryptSecrets encrypts the data of a YAML stream of Secrets to the rule's keys. The rule's own choice of
// fields is not followed, since that could leave the data in clear.
func (r *Rule) EncryptSecrets(stream []byte) ([]byte, error) {
	silence()
	store, _ := yamlFormat.store()
	documents, err := store.LoadPlainFile(stream)
	if err != nil {
		return nil, errors.New("the Secrets are not YAML")
	}
	tree := getsops.Tree{Branches: documents, Metadata: getsops.Metadata{
		KeyGroups: r.config.KeyGroups, ShamirThreshold: r.config.ShamirThreshold, MACOnlyEncrypted: r.config.MACOnlyEncrypted,
		EncryptedRegex: secretFields, LastModified: time.Now().UTC(), Version: formatVersion,
	}}
	key, errs := tree.GenerateDataKeyWithKeyServices([]keyservice.KeyServiceClient{keyservice.NewLocalClient()})
	if len(errs) > 0 {
		return nil, fmt.Errorf("the keys of the SOPS rule cannot be used: %w", errors.Join(errs...))
	}
	cipher := aes.NewCipher()
	mac, err := tree.Encrypt(key, cipher)
	sealed, macErr := cipher.Encrypt(mac, key, tree.Metadata.LastModified.Format(time.RFC3339))
	if err := cmp.Or(err, macErr); err != nil {
		return nil, fmt.Errorf("encrypt with SOPS: %w", err)
	}
	tree.Metadata.MessageAuthenticationCode = sealed
	return store.EmitEncryptedFile(tree)
}
