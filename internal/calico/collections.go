package calico

import (
	"maps"
	"slices"
)

func transform[T, U any](in []T, f func(T) U) []U {
	var out []U
	for _, v := range in {
		out = append(out, f(v))
	}
	return out
}

// union returns a new map, or nil if it would be empty. Later maps win.
func union(all ...map[string]string) map[string]string {
	joined := map[string]string{}
	for _, m := range all {
		maps.Copy(joined, m)
	}
	if len(joined) == 0 {
		return nil
	}
	return joined
}

func sortedKeys[K ~string, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

// trueKeys returns, sorted, the names of the conditions that hold.
func trueKeys(conditions map[string]bool) []string {
	var keys []string
	for _, key := range sortedKeys(conditions) {
		if conditions[key] {
			keys = append(keys, key)
		}
	}
	return keys
}

// distinct drops repeats, keeping the first of each.
func distinct[T comparable](in []T) []T {
	var out []T
	seen := map[T]bool{}
	for _, v := range in {
		if !seen[v] {
			out, seen[v] = append(out, v), true
		}
	}
	return out
}
