package source

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/hiddeco/sshsig"
	"golang.org/x/crypto/ssh"

	"github.com/keelson-dev/keelson/internal/lazy"
)

// GitSigners requires a Git revision to be signed with one of the given keys.
type GitSigners struct {
	// Mode is Flux's: "HEAD" (also "head" or empty), "Tag" or "TagAndHEAD".
	Mode string
	// KeyRings are ASCII-armoured PGP public keys.
	KeyRings [][]byte
	// AuthorizedKeys are SSH public keys, one on each line.
	AuthorizedKeys [][]byte `json:",omitempty"`
}

func (p *GitSigners) wantsTag() bool { return p != nil && (p.Mode == "Tag" || p.Mode == "TagAndHEAD") }

func (p *GitSigners) wantsCommit() bool {
	return p != nil && (p.Mode == "" || p.Mode == "head" || p.Mode == "HEAD" || p.Mode == "TagAndHEAD")
}

func (p *GitSigners) check(namesTag bool) error {
	switch {
	case p == nil:
		return nil
	case !p.wantsTag() && !p.wantsCommit():
		return fail(permanent|unverified, "the verification mode %q is not HEAD, Tag or TagAndHEAD", p.Mode)
	case p.wantsTag() && !namesTag:
		return fail(permanent|unverified, "the verification mode %s needs a tag; name one, or use the mode HEAD", p.Mode)
	}
	rings, err := p.keyRings()
	if err != nil {
		return err
	}
	keys, err := p.sshKeys()
	if err == nil && len(rings)+len(keys) == 0 {
		return fail(permanent|unverified, "there is no PGP or SSH key to verify with")
	}
	return err
}

var armouredKey = lazy.Regexp(`(?s)-----BEGIN PGP PUBLIC KEY BLOCK-----.*?-----END PGP PUBLIC KEY BLOCK-----`)

// keyRings splits exports that were joined, of which the library would read only the first.
func (p *GitSigners) keyRings() (rings []string, err error) {
	for i, text := range p.KeyRings {
		blocks := armouredKey().FindAll(text, -1)
		for _, block := range blocks {
			if _, err = openpgp.ReadArmoredKeyRing(bytes.NewReader(block)); err != nil {
				break
			}
			rings = append(rings, string(block))
		}
		if len(blocks) == 0 || err != nil {
			return nil, fail(permanent|unverified, "key ring %d is not an armoured PGP public key; export it with `gpg --export --armor`, or end the name of an SSH key in .sshpub", i+1)
		}
	}
	return rings, nil
}

// sshKeys goes line by line, since the library passes over what it cannot read.
func (p *GitSigners) sshKeys() (keys []ssh.PublicKey, err error) {
	for i, text := range p.AuthorizedKeys {
		for n, line := range bytes.Split(withoutBOM(text), []byte("\n")) {
			if line = bytes.TrimSpace(line); len(line) == 0 || line[0] == '#' {
				continue
			}
			key, _, options, _, err := ssh.ParseAuthorizedKey(line)
			if err != nil {
				return nil, fail(permanent|unverified, "line %d of SSH key file %d is not a public key; supply the .pub file that ssh-keygen wrote", n+1, i+1)
			}
			if slices.ContainsFunc(options, limitsTrust) {
				return nil, fail(permanent|unverified, "line %d of SSH key file %d has an option that limits the key, which cannot be checked; remove it", n+1, i+1)
			}
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// limitsTrust picks the options of OpenSSH that bear on signatures. The others are about logins.
func limitsTrust(option string) bool {
	name, _, _ := strings.Cut(strings.ToLower(option), "=")
	return slices.Contains([]string{"cert-authority", "expiry-time", "namespaces", "valid-after", "valid-before"}, name)
}

// verify checks Git's own objects and returns the IDs of the keys that signed. A nil policy asks for nothing.
func (p *GitSigners) verify(origin record) (signers []string, err error) {
	if p.wantsTag() {
		var tag object.Tag
		if origin.Tag == nil || tag.Decode(gitObject(plumbing.TagObject, origin.Tag)) != nil {
			return nil, fail(refused|unverified, "the tag is not an annotated one, so it has no signature; make it with `git tag -s`")
		}
		if tag.Target != plumbing.ComputeHash(plumbing.CommitObject, origin.Commit) {
			return nil, fail(refused|unverified, "the tag does not point straight at that commit")
		}
		signer, err := p.signer("tag", tag.PGPSignature, &tag)
		if err != nil {
			return nil, err
		}
		signers = append(signers, signer)
	}
	if p.wantsCommit() {
		var commit object.Commit
		if err := commit.Decode(gitObject(plumbing.CommitObject, origin.Commit)); err != nil {
			return nil, fail(refused|unverified, "the commit is malformed: %w", err)
		}
		signer, err := p.signer("commit", commit.PGPSignature, &commit)
		if err != nil {
			return nil, err
		}
		signers = append(signers, signer)
	}
	return signers, nil
}

// A signedObject is a commit or a tag.
type signedObject interface {
	Verify(keyRing string) (*openpgp.Entity, error)
	EncodeWithoutSignature(plumbing.EncodedObject) error
}

func (p *GitSigners) signer(what, signature string, o signedObject) (signer string, err error) {
	switch {
	case signature == "":
		return "", fail(refused|unverified, "the %s is not signed", what)
	case strings.HasPrefix(signature, "-----BEGIN PGP"):
		signer, err = p.pgpSigner(o)
	case strings.HasPrefix(signature, "-----BEGIN SSH"):
		signer, err = p.sshSigner(signature, o)
	default:
		return "", fail(refused|unverified, "the %s has an X.509 or unknown signature; only PGP and SSH can be checked", what)
	}
	if err != nil {
		return "", fail(refused|unverified, "the %s has no valid signature by any of the given keys (%w); check the keys and who signed", what, err)
	}
	return signer, nil
}

func (p *GitSigners) pgpSigner(o signedObject) (string, error) {
	rings, err := p.keyRings()
	if err != nil {
		return "", err
	}
	reason := pgperrors.ErrUnknownIssuer
	for _, ring := range rings {
		entity, err := o.Verify(ring)
		if err == nil {
			return entity.PrimaryKey.KeyIdString(), nil
		}
		if !errors.Is(err, pgperrors.ErrUnknownIssuer) {
			reason = err
		}
	}
	return "", reason
}

// sshSigner takes only what was signed for Git, and not what the same key signed for another purpose.
func (p *GitSigners) sshSigner(armoured string, o signedObject) (string, error) {
	keys, err := p.sshKeys()
	if err != nil {
		return "", err
	}
	signed, err := sshsig.Unarmor([]byte(armoured))
	if err != nil {
		return "", err
	}
	fingerprint := ssh.FingerprintSHA256(signed.PublicKey)
	at := slices.IndexFunc(keys, func(key ssh.PublicKey) bool { return ssh.FingerprintSHA256(key) == fingerprint })
	if at < 0 {
		return "", errors.New("it names the SSH key " + fingerprint)
	}
	payload := &plumbing.MemoryObject{}
	if err := o.EncodeWithoutSignature(payload); err != nil {
		return "", err
	}
	message, err := payload.Reader()
	if err != nil {
		return "", err
	}
	return fingerprint, sshsig.Verify(message, signed, keys[at], signed.HashAlgorithm, "git")
}

func gitObject(kind plumbing.ObjectType, data []byte) plumbing.EncodedObject {
	o := &plumbing.MemoryObject{}
	o.SetType(kind)
	_, _ = o.Write(data)
	return o
}
