package preflight

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/keelson-dev/keelson/internal/manifest"
	keelsonschema "github.com/keelson-dev/keelson/internal/schema"
	"github.com/keelson-dev/keelson/internal/source"
)

// follow builds the tree below the entry, in up to three rounds:
//
//  1. with the checkout for every source of its remote, to learn which of the entry's files are a set's own;
//  2. with the checkout only where it may stand in, if that differs;
//  3. with only the files that were read of each local folder, if those are to be stored.
func follow(ctx context.Context, options Options) (*Folder, error) {
	s, err := beginSurvey(options)
	if err != nil {
		return nil, err
	}
	f, err := s.buildTree(ctx, options)
	if err == nil && f.restrictCheckout() {
		f, err = f.rebuildTree(ctx, options)
	}
	if err == nil && options.stores() && slices.ContainsFunc(f.Items, func(item *Item) bool { return item.local != nil }) {
		failures := f.scan(ctx)
		s.storing = true
		if f, err = f.rebuildTree(ctx, options); err == nil {
			f.Problems = append(f.Problems, failures...)
		}
	}
	if err == nil {
		f.reportCheckout(ctx)
	}
	return f, err
}

func beginSurvey(options Options) (s *survey, err error) {
	s = newSurvey()
	if options.Folders != nil {
		s.folders = options.Folders
	}
	if options.Paths[0] != "-" {
		s.checkout, s.unreadable = source.FindCheckout(options.Paths[0])
	}
	if slices.Contains(options.Paths, "-") && options.Stdin != nil {
		if s.stdin, err = io.ReadAll(io.LimitReader(options.Stdin, manifest.MaxFileBytes+1)); err != nil {
			return nil, fmt.Errorf("read the standard input: %w", err)
		}
	}
	return s, nil
}

// buildTree reads the entry and builds its tree, again for as long as more of the entry turns out to be part of that.
func (s *survey) buildTree(ctx context.Context, options Options) (*Folder, error) {
	if options.Loaded != nil && len(options.StandIns) > 0 && !s.storing {
		options.Loaded = slices.Clone(options.Loaded) // Only the last round may change the caller's objects.
		for i := range options.Loaded {
			options.Loaded[i].Unstructured = options.Loaded[i].DeepCopy()
		}
	}
	schemas := keelsonschema.ReadFrom(ctx, options.Cluster)
	for {
		if s.stdin != nil {
			options.Stdin = bytes.NewReader(s.stdin)
		}
		f, loaded, err := load(options, s, schemas)
		if err != nil {
			return nil, err
		}
		for _, source := range loaded {
			f.admit(ctx, source)
		}
		f.reportClosedFiles()
		f.buildAll(ctx)
		if !f.cede() {
			return f, nil
		}
		f.closeView()
	}
}

// rebuildTree begins a round in which sources have other files.
func (f *Folder) rebuildTree(ctx context.Context, options Options) (*Folder, error) {
	f.closeView()
	clear(f.memos)
	return f.buildTree(ctx, options)
}
