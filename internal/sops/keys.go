package sops

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	getsops "github.com/getsops/sops/v3"
	sopsage "github.com/getsops/sops/v3/age"
	"github.com/getsops/sops/v3/keys"
	sopspgp "github.com/getsops/sops/v3/pgp"
	"github.com/getsops/sops/v3/shamir"

	"github.com/keelson-dev/keelson/internal/fault"
)

var (
	// ErrNoKey is wrapped by the error for something that none of the keys opens.
	ErrNoKey = errors.New("none of the available keys decrypts it")
	// ErrNotAsked is wrapped too if a key service might open it, and the Decrypter has no Services.
	ErrNotAsked = errors.New("key services are not called here")
)

// ambientTimeout leaves a person the time to enter a passphrase, or to touch a hardware key.
const ambientTimeout = 2 * time.Minute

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
	var found Keys
	for _, name := range slices.Sorted(maps.Keys(data)) {
		switch filepath.Ext(name) {
		case ".agekey":
			found.Age = append(found.Age, data[name])
		case ".asc":
			found.PGP = append(found.PGP, data[name])
		}
	}
	return found
}

// dataKey tries each way to open a key group on all groups before the next way, and stops at the threshold. The sops
// module's own search would ask a key service for every group, and would keep only the text of its errors.
func (d *Decrypter) dataKey(m getsops.Metadata) ([]byte, error) {
	needed := 1
	if len(m.KeyGroups) > 1 {
		needed = max(m.ShamirThreshold, 2)
	}
	ways := []func(keys.MasterKey) []byte{d.Keys.open, d.openAmbient}
	var asking *request
	if d.Services != nil {
		asking = &request{Services: d.Services}
		ways = append(ways, asking.cached, asking.askHealthy, asking.askFailed)
	}
	var shares [][]byte
	closed := slices.Clone(m.KeyGroups)
	for _, open := range ways {
		closed = slices.DeleteFunc(closed, func(group getsops.KeyGroup) bool {
			for i := 0; i < len(group) && len(shares) < needed; i++ {
				if share := open(group[i]); len(share) > 0 {
					shares = append(shares, share)
					return true
				}
			}
			return false
		})
	}
	switch {
	case len(shares) < needed:
		return nil, noKey(slices.Concat(closed...), asking)
	case needed == 1:
		return shares[0], nil
	}
	return shamir.Combine(shares)
}

// noKey names the master keys that are left. Why a local one fails is not told, since that can quote the key.
func noKey(left []keys.MasterKey, asking *request) error {
	var names []string
	for _, key := range left {
		names = append(names, nameOf(key))
	}
	err := fmt.Errorf("%w; it is encrypted to %s", ErrNoKey, strings.Join(names, ", "))
	switch {
	case !slices.ContainsFunc(left, inService):
		return fault.Stall(err)
	case asking == nil:
		return fmt.Errorf("%w, and %w", err, ErrNotAsked)
	}
	return asking.explain(err)
}

func nameOf(key keys.MasterKey) string {
	if _, isPGP := key.(*sopspgp.MasterKey); isPGP {
		return "PGP key " + key.ToString()
	}
	return key.ToString()
}

// inService reports whether a master key is one that never leaves its key service.
func inService(key keys.MasterKey) bool {
	kind := key.TypeToIdentifier()
	return kind != sopsage.KeyTypeIdentifier && kind != sopspgp.KeyTypeIdentifier
}

// open returns nil if none of the keys fits.
func (k Keys) open(key keys.MasterKey) (share []byte) {
	switch key := key.(type) {
	case *sopsage.MasterKey:
		// Not the sops module's parser, which would run the plugin that a Secret names.
		var identities sopsage.ParsedIdentities
		for _, file := range k.Age {
			parsed, _ := age.ParseIdentities(bytes.NewReader(file))
			identities = append(identities, parsed...)
		}
		// Without identities, the module would look for the process's own.
		if own := *key; len(identities) > 0 {
			identities.ApplyToMasterKey(&own)
			share, _ = own.Decrypt()
		}
	case *sopspgp.MasterKey:
		share, _ = openPGP(key.EncryptedKey, k.PGP)
	}
	return share
}

// openAmbient may run the user's GnuPG, key command or age plugin, of which only the first can be stopped.
func (d *Decrypter) openAmbient(key keys.MasterKey) []byte {
	if !d.Keys.Ambient || d.ambientHangs || inService(key) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), ambientTimeout)
	defer cancel()
	opened := make(chan []byte, 1)
	go func() {
		var share []byte
		if pgp, isPGP := key.(*sopspgp.MasterKey); isPGP {
			share, _ = pgp.DecryptContext(ctx)
		} else {
			share, _ = key.Decrypt()
		}
		opened <- share
	}()
	select {
	case share := <-opened:
		return share
	case <-ctx.Done():
		d.ambientHangs = true
		return nil
	}
}

// openPGP works in memory, where the sops module would import the keys into a GnuPG folder.
func openPGP(message string, rings [][]byte) ([]byte, error) {
	var entities openpgp.EntityList
	for _, ring := range rings {
		parsed, _ := openpgp.ReadArmoredKeyRing(bytes.NewReader(ring))
		entities = append(entities, parsed...)
	}
	block, err := armor.Decode(strings.NewReader(message))
	if err != nil {
		return nil, err
	}
	details, err := openpgp.ReadMessage(block.Body, entities, nil, nil)
	if err != nil {
		return nil, err
	}
	const longest = 1 << 10 // A data key has 32 bytes, and a message may be compressed.
	return io.ReadAll(io.LimitReader(details.UnverifiedBody, longest))
}
