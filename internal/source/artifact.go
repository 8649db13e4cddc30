package source

import (
	"archive/zip"
	"bytes"
	"context"
	"io/fs"
	"maps"
	"path"
)

// An Artifact is a tree of files at one revision. It holds regular files and
// folders only: as in Flux, links are dropped. See leavesFolder for what they leave, and
// followChartLinks for those in a chart.
type Artifact struct {
	// Revision is spelt as Flux spells it, such as main@sha1:<commit>.
	Revision string
	// Digest is "sha256:..." of Archive, and Size its length.
	Digest string
	Size   int64
	// ContentDigest covers only the files' names and bytes, however they are packed.
	ContentDigest string
	// Metadata holds the annotations of an OCI manifest.
	Metadata map[string]string
	// SignedBy holds the PGP key IDs or SSH fingerprints that were verified, the tag's before the commit's.
	SignedBy []string

	tree *tree
}

// FS returns the files, read-only and in memory.
func (a *Artifact) FS() fs.FS { return a.tree.fsys }

// AdviceIfMissing tells a person why a path may not be in the tree.
func (a *Artifact) AdviceIfMissing() string {
	const advice = "check the path, and that no ignore rule hides it"
	if _, packed := a.FS().(packedFolder); packed {
		return advice + "; a local folder is stored with only the files in use, so apply the source together with the add-ons that use it"
	}
	return advice
}

// Archive returns the tree as a .tgz, which callers must not change. The same
// files give the same bytes. An OCI layer that was copied is returned as it came.
func (a *Artifact) Archive() []byte { return a.tree.archive }

// ArtifactFromArchive reads what Archive returned, or any .tgz. No ignore rule applies.
func ArtifactFromArchive(data []byte, revision string) (*Artifact, error) {
	t, err := parseTree(data)
	if err != nil {
		return nil, err
	}
	return t.artifact(revision), nil
}

// CachedArtifact returns the tree with that Digest, without the network. Its
// Revision is empty, since many revisions can have one content. Knowing the
// digest is the right to the tree, so take it only from an earlier result.
func (f *Fetcher) CachedArtifact(digest string) (*Artifact, bool) {
	t, ok := f.cachedTree(digest)
	if !ok {
		return nil, false
	}
	return t.artifact(""), true
}

// A tree is the content that artifacts share.
type tree struct {
	archive               []byte
	digest, contentDigest string
	fsys                  fs.FS
}

func (t *tree) artifact(revision string) *Artifact {
	return &Artifact{Revision: revision, Digest: t.digest, Size: int64(len(t.archive)), ContentDigest: t.contentDigest, tree: t}
}

func parseTree(archive []byte) (*tree, error) {
	if len(archive) > MaxDownloadSize {
		return nil, tooLarge("the archive", MaxDownloadSize)
	}
	content, links, err := unpack(archive, newBudget(MaxUnpackedSize))
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		if _, isFile := content[link]; !isFile && leavesFolder(link) {
			content[link+"/"] = nil
		}
	}
	fsys, err := content.fs()
	if err != nil {
		return nil, err
	}
	return &tree{archive: archive, digest: digestOf(archive), contentDigest: content.digest(), fsys: fsys}, nil
}

// fs uses an uncompressed zip, the standard library's indexed file system in memory.
func (f files) fs() (fs.FS, error) {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, name := range f.names() {
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if _, clash := f[dir]; clash {
				return nil, fail(permanent, "%s is both a file and a folder", dir)
			}
		}
		file, err := w.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		if err != nil {
			return nil, err
		}
		if _, err := file.Write(f[name]); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return zip.NewReader(bytes.NewReader(out.Bytes()), int64(out.Len()))
}

func (f *Fetcher) cachedTree(digest string) (*tree, bool) {
	t, err := f.trees.do(context.Background(), digest, func(context.Context) (*tree, error) {
		data, ok := f.cache.blob(digest)
		if !ok {
			return nil, fs.ErrNotExist
		}
		return parseTree(data)
	})
	return t, err == nil
}

// A builtTree is a tree and what is known of its origin.
type builtTree struct {
	*tree
	origin record
}

func (b builtTree) artifact(revision string) *Artifact {
	a := b.tree.artifact(revision)
	a.Metadata = maps.Clone(b.origin.Annotations)
	return a
}

func (f *Fetcher) recordedTree(key string) (builtTree, bool) {
	origin, ok := f.cache.record(key)
	if !ok {
		return builtTree{}, false
	}
	t, ok := f.cachedTree(origin.Digest)
	return builtTree{t, origin}, ok
}

// buildOnce returns the tree cached under key, or else builds and caches it.
func (f *Fetcher) buildOnce(ctx context.Context, key string, build func(context.Context) (builtTree, error)) (builtTree, error) {
	return f.builds.do(ctx, key, func(ctx context.Context) (builtTree, error) {
		if cached, ok := f.recordedTree(key); ok {
			return cached, nil
		}
		built, err := build(ctx)
		if err == nil {
			built.origin.Digest = f.cache.putBlob(built.archive)
			f.cache.putRecord(key, built.origin)
		}
		return built, err
	})
}

// ArtifactFromFiles packs files by their slash-separated paths. One that ends in a slash is a folder.
// The revision is latest@<ContentDigest>.
func ArtifactFromFiles(content map[string][]byte) (*Artifact, error) {
	archive, err := files(maps.Clone(content)).pack("")
	if err != nil {
		return nil, err
	}
	t, err := parseTree(archive)
	if err != nil {
		return nil, err
	}
	return t.artifact("latest@" + t.contentDigest), nil
}
