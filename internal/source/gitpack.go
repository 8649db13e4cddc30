package source

import (
	"bytes"
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/storage/memory"
)

// gitObjects returns the objects of one commit. The pack is cached apart from
// the trees made of it, so other ignore rules or an unchanged submodule cost no download.
func (f *Fetcher) gitObjects(ctx context.Context, repo gitRepo, connect lazyRemote, target gitTarget) (*memory.Storage, error) {
	key := keyOf("Git pack", repo.key(), target.key())
	return f.packs.do(ctx, key, func(ctx context.Context) (*memory.Storage, error) {
		known, _ := f.cache.record(key)
		if pack, ok := f.cache.blob(known.Digest); ok {
			return parsePack(pack)
		}
		remote, err := connect(ctx)
		if err != nil {
			return nil, err
		}
		wants, depths, err := remote.plan(target)
		if err != nil {
			return nil, err
		}
		for _, depth := range depths {
			pack, err := remote.pack(ctx, depth, wants...)
			if err != nil {
				return nil, err
			}
			objects, err := parsePack(pack)
			if err != nil {
				return nil, err
			}
			if objects.HasEncodedObject(target.commit) == nil {
				f.cache.putRecord(key, record{Digest: f.cache.putBlob(pack)})
				return objects, nil
			}
		}
		if target.branch != "" {
			return nil, fail(refused|missing, "commit %s is not on the branch %s; check both", target.commit, target.branch)
		}
		return nil, fail(refused|missing, "there is no commit %s; check that it was pushed", target.commit)
	})
}

// plan says what to ask for, and the depths of history to try in turn. A commit
// that the server will not send by its hash, or whose branch must be proved,
// is looked for in ever more history.
func (r *gitRemote) plan(target gitTarget) (wants []plumbing.Hash, depths []int, err error) {
	shallow, deepening := []int{1}, []int{32, 1024, 0}
	if !target.tag.IsZero() {
		return []plumbing.Hash{target.tag}, shallow, nil
	}
	if target.branch != "" {
		tip, err := r.lookUp("refs/heads/" + target.branch)
		if tip == target.commit {
			return []plumbing.Hash{tip}, shallow, err
		}
		return []plumbing.Hash{tip}, deepening, err
	}
	for _, name := range slices.Sorted(maps.Keys(r.refs.References)) {
		tip, reference := r.refs.References[name], plumbing.ReferenceName(name)
		if tip == target.commit || r.refs.Peeled[name] == target.commit {
			return []plumbing.Hash{tip}, shallow, nil
		}
		if reference.IsBranch() || reference.IsTag() {
			wants = append(wants, tip)
		}
	}
	if r.refs.Capabilities.Supports(capability.AllowReachableSHA1InWant) || r.refs.Head != nil && *r.refs.Head == target.commit {
		return []plumbing.Hash{target.commit}, shallow, nil
	}
	if len(wants) == 0 {
		return nil, nil, nil
	}
	return wants, deepening, nil
}

func parsePack(pack []byte) (*memory.Storage, error) {
	objects := memory.NewStorage()
	err := measurePack(pack)
	if err == nil {
		err = packfile.UpdateObjectStorage(objects, bytes.NewReader(pack))
	}
	if err != nil && !IsPermanent(err) {
		return nil, fail(fleeting, "the Git pack is damaged: %w", err)
	}
	return objects, err
}

// objectOverhead stands for the bookkeeping of one object, so that many tiny ones count too.
const objectOverhead = 512

// measurePack refuses a pack that would inflate past the limit, before any of it is kept.
func measurePack(pack []byte) error {
	scanner := packfile.NewScanner(bytes.NewReader(pack))
	_, count, err := scanner.Header()
	if err != nil {
		return err
	}
	room := uint64(MaxGitObjectsSize)
	spend := func(size uint64) error {
		if size > room || size+objectOverhead > room {
			return tooLarge("the content of the Git pack", MaxGitObjectsSize)
		}
		room -= size + objectOverhead
		return nil
	}
	for range count {
		header, err := scanner.NextObjectHeader()
		if err != nil {
			return err
		}
		if err := spend(uint64(header.Length)); err != nil { //nolint:gosec // A negative length comes out too large.
			return err
		}
		var start firstBytes
		if _, _, err := scanner.NextObject(&start); err != nil {
			return err
		}
		if header.Type.IsDelta() {
			// A delta opens with the sizes of its base and of its result.
			r := bytes.NewReader(start)
			_, _ = binary.ReadUvarint(r)
			size, err := binary.ReadUvarint(r)
			if err != nil {
				return err
			}
			if err := spend(size); err != nil {
				return err
			}
		}
	}
	return nil
}
