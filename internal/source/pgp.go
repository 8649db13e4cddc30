package source

import (
	"bytes"
	"errors"
	"regexp"
	"strings"

	"github.com/ProtonMail/go-crypto/openpgp"
	pgperrors "github.com/ProtonMail/go-crypto/openpgp/errors"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"
)

// PGP requires a Git revision to be signed with one of the given keys.
type PGP struct {
	// Mode is Flux's: "HEAD" (also "head" or empty), "Tag" or "TagAndHEAD".
	Mode string
	// KeyRings are ASCII-armoured public keys.
	KeyRings [][]byte
}

func (p *PGP) wantsTag() bool { return p != nil && (p.Mode == "Tag" || p.Mode == "TagAndHEAD") }

func (p *PGP) wantsCommit() bool {
	return p != nil && (p.Mode == "" || p.Mode == "head" || p.Mode == "HEAD" || p.Mode == "TagAndHEAD")
}

func (p *PGP) check(namesTag bool) error {
	switch {
	case p == nil:
		return nil
	case !p.wantsTag() && !p.wantsCommit():
		return fail(permanent|unverified, "the verification mode %q is not HEAD, Tag or TagAndHEAD", p.Mode)
	case p.wantsTag() && !namesTag:
		return fail(permanent|unverified, "the verification mode %s needs a tag; name one, or use the mode HEAD", p.Mode)
	}
	_, err := p.keyRings()
	return err
}

var armouredKey = regexp.MustCompile(`(?s)-----BEGIN PGP PUBLIC KEY BLOCK-----.*?-----END PGP PUBLIC KEY BLOCK-----`)

// keyRings splits exports that were joined, of which the library would read only the first.
func (p *PGP) keyRings() (rings []string, err error) {
	for i, text := range p.KeyRings {
		blocks := armouredKey.FindAll(text, -1)
		for _, block := range blocks {
			if _, err = openpgp.ReadArmoredKeyRing(bytes.NewReader(block)); err != nil {
				break
			}
			rings = append(rings, string(block))
		}
		if len(blocks) == 0 || err != nil {
			return nil, fail(permanent|unverified, "key ring %d is not an armoured PGP public key; export it with `gpg --export --armor`", i+1)
		}
	}
	if len(rings) == 0 {
		return nil, fail(permanent|unverified, "there is no PGP key to verify with")
	}
	return rings, nil
}

// verify checks Git's own objects and returns the IDs of the keys that signed. A nil policy asks for nothing.
func (p *PGP) verify(origin record) (signers []string, err error) {
	if p.wantsTag() {
		var tag object.Tag
		if origin.Tag == nil || tag.Decode(gitObject(plumbing.TagObject, origin.Tag)) != nil {
			return nil, fail(refused|unverified, "the tag is not an annotated one, so it has no signature; make it with `git tag -s`")
		}
		if tag.Target != plumbing.ComputeHash(plumbing.CommitObject, origin.Commit) {
			return nil, fail(refused|unverified, "the tag does not point straight at that commit")
		}
		signer, err := p.signer("tag", tag.PGPSignature, tag.Verify)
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
		signer, err := p.signer("commit", commit.PGPSignature, commit.Verify)
		if err != nil {
			return nil, err
		}
		signers = append(signers, signer)
	}
	return signers, nil
}

func (p *PGP) signer(what, signature string, verify func(keyRing string) (*openpgp.Entity, error)) (string, error) {
	switch {
	case signature == "":
		return "", fail(refused|unverified, "the %s is not signed", what)
	case !strings.HasPrefix(signature, "-----BEGIN PGP"):
		return "", fail(refused|unverified, "the %s has an SSH or X.509 signature; only PGP can be checked", what)
	}
	rings, err := p.keyRings()
	if err != nil {
		return "", err
	}
	reason := pgperrors.ErrUnknownIssuer
	for _, ring := range rings {
		entity, err := verify(ring)
		if err == nil {
			return entity.PrimaryKey.KeyIdString(), nil
		}
		if !errors.Is(err, pgperrors.ErrUnknownIssuer) {
			reason = err
		}
	}
	return "", fail(refused|unverified, "the %s has no valid signature by any of the given keys (%w); check the keys and who signed", what, reason)
}

func gitObject(kind plumbing.ObjectType, data []byte) plumbing.EncodedObject {
	o := &plumbing.MemoryObject{}
	o.SetType(kind)
	_, _ = o.Write(data)
	return o
}
