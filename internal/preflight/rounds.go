package preflight

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/keelson-dev/keelson/internal/flux/bootstrap"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	keelsonschema "github.com/keelson-dev/keelson/internal/schema"
)

// loadCache is what one reading of the entry folder leaves for the next.
type loadCache struct {
	entry   bootstrap.Entry
	sources *bootstrap.Sources
	stdin   []byte
	// variables is nil unless the command has any.
	variables map[string]string
	// read holds the resolved names of the entry's files that any round has read.
	read map[string]bool
	// storing is set once it is known which files of the local folders are in use.
	storing bool
	memos   map[object.Ref]any
	// missedIncludes lasts as long as memos, since a build that is remembered reads no file again.
	missedIncludes map[object.Ref]*atomic.Bool
}

// newLoadCache is for a single reading that builds nothing, and so needs no checkout.
func newLoadCache(options Options) *loadCache {
	variables, _ := options.Variables.Read() // The check of the same options reports the error.
	sources := bootstrap.NewSources(bootstrap.Options{StandIns: options.StandIns, Stores: options.stores()})
	return &loadCache{memos: map[object.Ref]any{}, read: map[string]bool{}, sources: sources, variables: variables}
}

// openLoadCache finds the entry's checkout, and keeps the standard input to be read more than once.
func openLoadCache(options Options) (cache *loadCache, err error) {
	sources := bootstrap.Options{
		StandIns: options.StandIns, NoCheckout: options.NoCheckout, Deploys: options.deploys(), Stores: options.stores(), Folders: options.Folders,
	}
	if len(options.Paths) > 0 && options.Paths[0] != "-" {
		sources.Entry = options.Paths[0]
	}
	cache = &loadCache{memos: map[object.Ref]any{}, missedIncludes: map[object.Ref]*atomic.Bool{}, sources: bootstrap.NewSources(sources)}
	cache.read = map[string]bool{}
	if cache.variables, err = options.Variables.Read(); err != nil {
		return nil, err
	}
	if slices.Contains(options.Paths, "-") && options.Stdin != nil {
		if cache.stdin, err = io.ReadAll(io.LimitReader(options.Stdin, manifest.MaxFileBytes+1)); err != nil {
			return nil, fmt.Errorf("read the standard input: %w", err)
		}
	}
	return cache, nil
}

// follow builds the tree below the entry, in up to three rounds:
//
//  1. with the checkout for every source of its remote, to learn which of the entry's files are a set's own;
//  2. with the checkout only where it may stand in, if that differs;
//  3. with only the files that were read of each local folder, if those are to be stored.
func follow(ctx context.Context, options Options) (*Folder, error) {
	cache, err := openLoadCache(options)
	if err != nil {
		return nil, err
	}
	f, err := cache.buildTree(ctx, options)
	if err == nil && cache.sources.RestrictCheckout(f.nodes()) {
		f, err = f.rebuildTree(ctx, options)
	}
	if err == nil && options.stores() && slices.ContainsFunc(f.Items, func(item *Item) bool { return item.local != nil }) {
		failures := f.scan(ctx)
		cache.storing = true
		if f, err = f.rebuildTree(ctx, options); err == nil {
			f.Problems = append(f.Problems, failures...)
		}
	}
	if err == nil {
		f.Problems = append(f.Problems, cache.sources.CheckCheckout(ctx, folderEnv{f, &Item{}}, f.nodes())...)
	}
	return f, err
}

// buildTree reads the entry and builds its tree, again for as long as more of the entry's files turn out to be a set's own.
func (cache *loadCache) buildTree(ctx context.Context, options Options) (*Folder, error) {
	if options.Loaded != nil && len(options.StandIns) > 0 && !cache.storing {
		options.Loaded = slices.Clone(options.Loaded) // Only the last round may change the caller's objects.
		for i := range options.Loaded {
			options.Loaded[i].Unstructured = options.Loaded[i].DeepCopy()
		}
	}
	schemas := keelsonschema.ReadFrom(ctx, options.Cluster)
	for {
		if cache.stdin != nil {
			options.Stdin = bytes.NewReader(cache.stdin)
		}
		f, loaded, err := load(ctx, options, cache, schemas)
		if err != nil {
			return nil, err
		}
		for _, source := range loaded {
			f.admit(ctx, source)
		}
		f.inherit()
		if err := f.implyRootNamespace(ctx); err != nil {
			return nil, err
		}
		f.reportUndecryptedFiles()
		f.buildAll(ctx)
		if !cache.entry.Exclude(f.files, f.nodes()) {
			return f, nil
		}
		f.closeView()
	}
}

// rebuildTree begins a round in which sources have other files.
func (f *Folder) rebuildTree(ctx context.Context, options Options) (*Folder, error) {
	f.closeView()
	clear(f.memos)
	clear(f.missedIncludes)
	return f.buildTree(ctx, options)
}

// nodes returns the items as package bootstrap takes them.
func (f *Folder) nodes() []*bootstrap.Node {
	nodes, byItem := make([]*bootstrap.Node, len(f.Items)), make(map[*Item]*bootstrap.Node, len(f.Items))
	for i, item := range f.Items {
		nodes[i] = &bootstrap.Node{
			Object: item.Object, Manifest: item.source, Named: item.named, Addon: item.Frontend != nil, Implied: item.implied,
			Encrypted: item.tentative || item.confidential, Folder: item.local, Reads: item.reads, Files: item.preview.Files,
		}
		byItem[item] = nodes[i]
	}
	for i, item := range f.Items {
		nodes[i].Parent = byItem[item.Parent]
	}
	return nodes
}
