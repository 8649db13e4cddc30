package sourcetest

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"sort"
	"strings"
	"testing"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"
	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/storage/filesystem"
)

// A GitRepo is one repository on a GitServer. Use it from one goroutine at a time.
type GitRepo struct {
	// URL is for HTTP or HTTPS, and SSHURL for SSH.
	URL, SSHURL string
	// Dir is the bare repository's folder.
	Dir string

	t       testing.TB
	server  *GitServer
	objects *filesystem.Storage
	made    int64
}

// NewRepo makes an empty repository, served as <name>.git.
func (s *GitServer) NewRepo(name string) *GitRepo {
	s.t.Helper()
	name += ".git"
	r := &GitRepo{URL: s.http.URL + "/" + name, SSHURL: "ssh://git@" + s.SSHHost + "/" + name, Dir: filepath.Join(s.root, name), t: s.t, server: s}
	r.Git("init", "--bare", "--template=", "--initial-branch=main")
	r.objects = filesystem.NewStorage(osfs.New(r.Dir), cache.NewObjectLRUDefault())
	return r
}

// Git runs git in the repository, as in Git("config", "uploadpack.allowAnySHA1InWant", "true").
func (r *GitRepo) Git(args ...string) string {
	r.t.Helper()
	out, err := r.server.command(append([]string{"--git-dir", r.Dir}, args...)...).CombinedOutput()
	if err != nil {
		r.t.Fatalf("git %v: %v\n%s", args, err, out)
	}
	return strings.TrimSpace(string(out))
}

const symlinkMark, submoduleMark = "\x00symlink ", "\x00submodule "

// Symlink is the text that makes a file given to Commit a symbolic link.
func Symlink(target string) string { return symlinkMark + target }

// Submodule is the text that makes a file given to Commit a submodule at that commit.
func Submodule(commit string) string { return submoduleMark + commit }

// Commit adds a commit whose whole tree is files, and returns its hash.
func (r *GitRepo) Commit(branch string, files map[string]string) string {
	r.t.Helper()
	return r.SignedCommit(branch, files, nil)
}

// SignedCommit is Commit with a signature, unless key is nil.
func (r *GitRepo) SignedCommit(branch string, files map[string]string, key *PGPKey) string {
	r.t.Helper()
	who := r.author()
	commit := &object.Commit{Author: who, Committer: who, Message: "Change\n", TreeHash: r.tree(files)}
	if tip, err := r.objects.Reference(plumbing.NewBranchReferenceName(branch)); err == nil {
		commit.ParentHashes = []plumbing.Hash{tip.Hash()}
	}
	commit.PGPSignature = key.sign(commit.EncodeWithoutSignature)
	hash := r.store(commit.Encode).String()
	r.SetRef("refs/heads/"+branch, hash)
	return hash
}

// Tag makes or moves a lightweight tag.
func (r *GitRepo) Tag(name, commit string) {
	r.t.Helper()
	r.SetRef("refs/tags/"+name, commit)
}

// AnnotatedTag makes or moves an annotated tag, signed unless key is nil.
func (r *GitRepo) AnnotatedTag(name, commit string, key *PGPKey) {
	r.t.Helper()
	tag := &object.Tag{Name: name, Tagger: r.author(), Message: "Release\n", TargetType: plumbing.CommitObject, Target: plumbing.NewHash(commit)}
	tag.PGPSignature = key.sign(tag.EncodeWithoutSignature)
	r.Tag(name, r.store(tag.Encode).String())
}

// SetRef points any reference, such as refs/pull/1/head, at an object.
func (r *GitRepo) SetRef(name, hash string) {
	r.t.Helper()
	r.Git("update-ref", name, hash)
}

func (r *GitRepo) author() object.Signature {
	r.made++
	return object.Signature{Name: "Test", Email: "test@example.com", When: time.Unix(1_700_000_000+r.made, 0).UTC()}
}

func (r *GitRepo) tree(files map[string]string) plumbing.Hash {
	var tree object.Tree
	folders := map[string]map[string]string{}
	for name, text := range files {
		if folder, inside, ok := strings.Cut(name, "/"); ok {
			if folders[folder] == nil {
				folders[folder] = map[string]string{}
			}
			folders[folder][inside] = text
			continue
		}
		entry := object.TreeEntry{Name: name}
		if commit, ok := strings.CutPrefix(text, submoduleMark); ok {
			entry.Mode, entry.Hash = filemode.Submodule, plumbing.NewHash(commit)
		} else if target, ok := strings.CutPrefix(text, symlinkMark); ok {
			entry.Mode, entry.Hash = filemode.Symlink, r.blob(target)
		} else {
			entry.Mode, entry.Hash = filemode.Regular, r.blob(text)
		}
		tree.Entries = append(tree.Entries, entry)
	}
	for name, inside := range folders {
		tree.Entries = append(tree.Entries, object.TreeEntry{Name: name, Mode: filemode.Dir, Hash: r.tree(inside)})
	}
	sort.Sort(object.TreeEntrySorter(tree.Entries))
	return r.store(tree.Encode)
}

func (r *GitRepo) blob(text string) plumbing.Hash {
	return r.store(func(o plumbing.EncodedObject) error {
		o.SetType(plumbing.BlobObject)
		w, err := o.Writer()
		if err == nil {
			_, err = io.WriteString(w, text)
		}
		return err
	})
}

func (r *GitRepo) store(encode func(plumbing.EncodedObject) error) plumbing.Hash {
	o := &plumbing.MemoryObject{}
	check(r.t, encode(o))
	hash, err := r.objects.SetEncodedObject(o)
	check(r.t, err)
	return hash
}

// A PGPKey signs commits and tags.
type PGPKey struct {
	// Public is the armoured public key, and ID its key ID.
	Public []byte
	ID     string

	t      testing.TB
	entity *openpgp.Entity
}

// NewPGPKey generates a key pair.
func NewPGPKey(t testing.TB) *PGPKey {
	t.Helper()
	entity, err := openpgp.NewEntity("Test", "", "test@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	check(t, err)
	var public bytes.Buffer
	w, err := armor.Encode(&public, openpgp.PublicKeyType, nil)
	check(t, err)
	check(t, entity.Serialize(w))
	check(t, w.Close())
	return &PGPKey{Public: append(public.Bytes(), '\n'), ID: entity.PrimaryKey.KeyIdString(), t: t, entity: entity}
}

func (k *PGPKey) sign(encode func(plumbing.EncodedObject) error) string {
	if k == nil {
		return ""
	}
	o := &plumbing.MemoryObject{}
	check(k.t, encode(o))
	message, err := o.Reader()
	check(k.t, err)
	var signature strings.Builder
	check(k.t, openpgp.ArmoredDetachSign(&signature, k.entity, message, nil))
	return fmt.Sprintln(signature.String())
}
