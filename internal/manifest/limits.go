package manifest

import (
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"
)

const mebibyte = 1 << 20

// The limits of one call of Load, LoadFS or Parse. docs/reference/manifests.md states them.
const (
	// MaxFileBytes also bounds the standard input.
	MaxFileBytes  = 32 * mebibyte
	maxTotalBytes = 256 * mebibyte
	maxFiles      = 20_000
	maxObjects    = 100_000
	maxDepth      = 200

	// maxAliasBytes bounds what aliases add, where each value counts as its text plus valueOverhead.
	maxAliasBytes = 32 * mebibyte
	valueOverhead = 32

	// maxBuildObjects is lower than maxObjects because kustomize's time grows with the square of the count.
	maxBuildObjects = 2_000
)

var (
	errFileSize     = fmt.Errorf("the file is larger than the limit of %d MiB; split it", MaxFileBytes/mebibyte)
	errTotalSize    = fmt.Errorf("the files add up to more than the limit of %d MiB; load fewer at once", maxTotalBytes/mebibyte)
	errFileCount    = fmt.Errorf("there are more files than the limit of %d; load fewer at once", maxFiles)
	errObjectCount  = fmt.Errorf("there are more objects than the limit of %d; load fewer at once", maxObjects)
	errBuildObjects = fmt.Errorf("the kustomization reads more objects than the limit of %d; split it", maxBuildObjects)
	errDepth        = fmt.Errorf("values are nested deeper than the limit of %d levels", maxDepth)
	errAliasSize    = fmt.Errorf("aliases expand to more than the limit of %d MiB", maxAliasBytes/mebibyte)
	errAliasCycle   = errors.New("an alias refers to a value that contains it")
)

// extent is how large a value is once its aliases are expanded.
type extent struct{ bytes, depth int }

// gauge applies the limits to a syntax tree without expanding any alias.
type gauge struct {
	aliasBytes int // spent so far, earlier documents included
	anchors    map[*yaml.Node]extent
}

// measure returns the extent of node, which lies depth levels down, or the line at which a limit is passed.
func (g *gauge) measure(node *yaml.Node, depth int) (size extent, line int, err error) {
	size = extent{bytes: valueOverhead + len(node.Value)}
	if node.Kind == yaml.AliasNode {
		var complete bool
		if size, complete = g.anchors[node.Alias]; !complete {
			return size, node.Line, errAliasCycle
		}
		if g.aliasBytes += size.bytes; g.aliasBytes > maxAliasBytes {
			return size, node.Line, errAliasSize
		}
	}
	if depth+size.depth > maxDepth {
		return size, node.Line, errDepth
	}
	for _, child := range node.Content {
		inner, line, err := g.measure(child, depth+1)
		if err != nil {
			return size, line, err
		}
		size.bytes += inner.bytes
		size.depth = max(size.depth, inner.depth+1)
	}
	if node.Anchor != "" {
		g.anchors[node] = size
	}
	return size, 0, nil
}
