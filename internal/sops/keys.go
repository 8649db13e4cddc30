package sops

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"filippo.io/age"
	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	sopsage "github.com/getsops/sops/v3/age"
	sopspgp "github.com/getsops/sops/v3/pgp"
	"github.com/getsops/sops/v3/shamir"
)

// ErrNoKey is wrapped by the error for something that none of the keys opens.
var ErrNoKey = errors.New("none of the keys at hand opens it")

// Keys are private keys.
type Keys struct {
	// Age holds files of age identities, and PGP armoured key rings.
	Age, PGP [][]byte
	// Ambient also looks where the sops program does: in SOPS_AGE_KEY, SOPS_AGE_KEY_FILE, the user's
	// keys.txt, and GnuPG.
	Ambient bool
}

// KeysOf reads the keys of a Secret by Flux's rule for their names.
func KeysOf(data map[string][]byte) Keys {
	var keys Keys
	for _, name := range slices.Sorted(maps.Keys(data)) {
		switch filepath.Ext(name) {
		case ".agekey":
			keys.Age = append(keys.Age, data[name])
		case ".asc":
			keys.PGP = append(keys.PGP, data[name])
		}
	}
	return keys
}

// keyGroup holds the data key, or one share of it, once for each recipient.
type keyGroup struct {
	Age []ageRecipient `yaml:"age"`
	PGP []pgpRecipient `yaml:"pgp"`
}

type ageRecipient struct {
	Recipient string `yaml:"recipient"`
	Enc       string `yaml:"enc"`
}

type pgpRecipient struct {
	Fingerprint string `yaml:"fp"`
	Enc         string `yaml:"enc"`
}

func (d *Decrypter) dataKey(m *metadata) ([]byte, error) {
	groups := m.Groups
	if len(groups) == 0 {
		groups = []keyGroup{m.Group}
	}
	var shares [][]byte
	var recipients []string
	for _, group := range groups {
		if share := d.share(group); share != nil {
			shares = append(shares, share)
			continue
		}
		for _, key := range group.Age {
			recipients = append(recipients, key.Recipient)
		}
		for _, key := range group.PGP {
			recipients = append(recipients, "PGP key "+key.Fingerprint)
		}
	}
	switch {
	case len(groups) == 1 && len(shares) == 1:
		return shares[0], nil
	case len(shares) >= max(m.Threshold, 2):
		return shamir.Combine(shares)
	case len(recipients) == 0:
		return nil, fmt.Errorf("%w; only age and PGP keys are supported, so add such a recipient with sops updatekeys", ErrNoKey)
	}
	return nil, fmt.Errorf("%w; it is encrypted to %s", ErrNoKey, strings.Join(recipients, ", "))
}

// share returns nil if no key opens the group. Why a key fails is not told, since that can quote the key.
func (d *Decrypter) share(group keyGroup) []byte {
	// Not the sops module's parser, which would run the plugin that a Secret names.
	var identities sopsage.ParsedIdentities
	for _, file := range d.Keys.Age {
		parsed, _ := age.ParseIdentities(bytes.NewReader(file))
		identities = append(identities, parsed...)
	}
	for _, recipient := range group.Age {
		key := (&sopsage.MasterKey{EncryptedKey: recipient.Enc})
		if len(identities) > 0 {
			identities.ApplyToMasterKey(key)
			if share, err := key.Decrypt(); err == nil {
				return share
			}
		}
	}
	for _, recipient := range group.PGP {
		if share, err := openPGP(recipient.Enc, d.Keys.PGP); err == nil {
			return share
		}
	}
	if !d.Keys.Ambient {
		return nil
	}
	for _, recipient := range group.Age {
		if share, err := (&sopsage.MasterKey{Recipient: recipient.Recipient, EncryptedKey: recipient.Enc}).Decrypt(); err == nil {
			return share
		}
	}
	for _, recipient := range group.PGP {
		if share, err := (&sopspgp.MasterKey{Fingerprint: recipient.Fingerprint, EncryptedKey: recipient.Enc}).Decrypt(); err == nil {
			return share
		}
	}
	return nil
}

// openPGP works in memory, where the sops module would import the keys into a GnuPG folder.
func openPGP(message string, rings [][]byte) ([]byte, error) {
	var keys openpgp.EntityList
	for _, ring := range rings {
		parsed, _ := openpgp.ReadArmoredKeyRing(bytes.NewReader(ring))
		keys = append(keys, parsed...)
	}
	block, err := armor.Decode(strings.NewReader(message))
	if err != nil {
		return nil, err
	}
	details, err := openpgp.ReadMessage(block.Body, keys, nil, nil)
	if err != nil {
		return nil, err
	}
	const longest = 1 << 10 // A data key has 32 bytes, and a message may be compressed.
	return io.ReadAll(io.LimitReader(details.UnverifiedBody, longest))
}
