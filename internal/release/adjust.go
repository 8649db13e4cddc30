package release

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// Adjust is a last change to the rendered objects and hooks, which the cluster asks for and not the
// add-on. It is no part of the request: when it changes, no version range is resolved again, and
// the release is upgraded only if the effect on it is another.
type Adjust struct {
	// Digest identifies the change.
	Digest string
	// Run changes a YAML stream. The effect identifies what it did, and is "" for nothing. It must
	// not depend on the rest of the stream, which may hold random values.
	Run func(manifests []byte) (changed []byte, effect string, err error)
}

func (a *Adjust) digest() string {
	if a == nil {
		return ""
	}
	return a.Digest
}

// finishing joins PostRender and Adjust into one post-renderer, which leaves
// the effect of Adjust in effect.
func (s *Spec) finishing(effect *string) *PostRender {
	post, adjust := s.PostRender, s.Adjust
	if adjust == nil {
		return post
	}
	return &PostRender{Hooks: true, Run: func(stream []byte) (_ []byte, err error) {
		switch {
		case post == nil:
		case post.Hooks:
			stream, err = post.Run(stream)
		default:
			stream, err = besideHooks(stream, post.Run)
		}
		if err == nil {
			stream, *effect, err = adjust.Run(stream)
		}
		return stream, err
	}}
}

// besideHooks changes the documents of a stream that are not hooks.
func besideHooks(stream []byte, change func([]byte) ([]byte, error)) ([]byte, error) {
	var hooks, others []byte
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(stream)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			others, err = change(others)
			return append(others, hooks...), err
		}
		var head releaseutil.SimpleHead
		if err := errors.Join(err, yaml.Unmarshal(document, &head)); err != nil {
			return nil, err
		}
		if head.Metadata != nil && head.Metadata.Annotations[releasev1.HookAnnotation] != "" {
			hooks = fmt.Appendf(hooks, "\n---\n%s", document)
		} else {
			others = fmt.Appendf(others, "---\n%s", document)
		}
	}
}
