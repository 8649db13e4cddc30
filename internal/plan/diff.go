package plan

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/secret"
)

// diffObjects compares two states of an object, less the marks of its owner and of the server.
func diffObjects(before, after *unstructured.Unstructured) []Field {
	before, after = before.DeepCopy(), after.DeepCopy()
	for _, u := range []*unstructured.Unstructured{before, after} {
		object.FoldStringData(u)
		apply.StripMetadata(u)
		secret.Unmark(u)
		// The server counts the changes of a DaemonSet's template here.
		unstructured.RemoveNestedField(u.Object, "metadata", "annotations", "deprecated.daemonset.template.generation")
	}
	return diff("", before.Object, after.Object)
}

// diff lists the differences between two JSON values, down to the leaves of maps. An item that a
// list gains or loses is one difference.
func diff(path string, before, after any) (fields []Field) {
	oldMap, wasMap := before.(map[string]any)
	newMap, isMap := after.(map[string]any)
	oldList, wasList := before.([]any)
	newList, isList := after.([]any)
	switch {
	case (wasMap || before == nil) && (isMap || after == nil):
		keys := slices.AppendSeq(slices.Collect(maps.Keys(oldMap)), maps.Keys(newMap))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			fields = append(fields, diff(child(path, key), oldMap[key], newMap[key])...)
		}
		// An empty map can mean something, as emptyDir does.
		if len(keys) == 0 && wasMap != isMap && !strings.HasSuffix(path, "annotations") && !strings.HasSuffix(path, "labels") {
			return []Field{{path, before, after}}
		}
		return fields
	case (wasList || before == nil) && (isList || after == nil):
		return diffLists(path, oldList, newList)
	case reflect.DeepEqual(before, after):
		return nil
	}
	return []Field{{path, before, after}}
}

// diffLists matches items by name where all have one of their own, and else by position.
func diffLists(path string, before, after []any) (fields []Field) {
	oldNames, oldNamed := namesOf(before)
	newNames, newNamed := namesOf(after)
	if !oldNamed || !newNamed {
		if len(before) != len(after) {
			return []Field{{path, nilIfEmpty(before), nilIfEmpty(after)}}
		}
		for i := range before {
			fields = append(fields, diff(fmt.Sprintf("%s[%d]", path, i), before[i], after[i])...)
		}
		return fields
	}
	var oldOrder, newOrder []any
	for _, item := range before {
		name := nameOf(item)
		if at, stays := newNames[name]; stays {
			fields, oldOrder = append(fields, diff(path+"[name="+name+"]", item, after[at])...), append(oldOrder, name)
		} else {
			fields = append(fields, Field{Path: path + "[name=" + name + "]", Before: item})
		}
	}
	for _, item := range after {
		if _, stays := oldNames[nameOf(item)]; stays {
			newOrder = append(newOrder, nameOf(item))
		} else {
			fields = append(fields, Field{Path: path + "[name=" + nameOf(item) + "]", After: item})
		}
	}
	if !slices.Equal(oldOrder, newOrder) {
		fields = append(fields, Field{path + "[order]", oldOrder, newOrder})
	}
	return fields
}

func nilIfEmpty(list []any) any {
	if len(list) == 0 {
		return nil
	}
	return list
}

func nameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

// namesOf returns the position of each name, and whether all items have a name of their own.
func namesOf(list []any) (map[string]int, bool) {
	names := map[string]int{}
	for i, item := range list {
		names[nameOf(item)] = i
	}
	_, unnamed := names[""]
	return names, !unnamed && len(names) == len(list)
}

var plainKey = regexp.MustCompile(`^[\w-]+$`)

func child(path, key string) string {
	if !plainKey.MatchString(key) {
		return path + "[" + strconv.Quote(key) + "]"
	}
	return strings.TrimPrefix(path+"."+key, ".")
}

// within reports whether a path is a field or lies below it.
func within(path, field string) bool {
	rest, found := strings.CutPrefix(path, field)
	return found && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

func pathsOf(fields []Field) []string {
	var paths []string
	for _, field := range fields {
		paths = append(paths, field.Path)
	}
	return paths
}

// project returns the part of a live value that a manifest speaks of, so that defaults are no differences.
func project(live, manifest any) any {
	switch manifest := manifest.(type) {
	case map[string]any:
		fields, isMap := live.(map[string]any)
		if !isMap {
			return live
		}
		part := map[string]any{}
		for key := range manifest {
			if value, set := fields[key]; set {
				part[key] = project(value, manifest[key])
			}
		}
		return part
	case []any:
		items, _ := live.([]any)
		if len(items) != len(manifest) {
			return live
		}
		part := make([]any, len(items))
		for i := range items {
			part[i] = project(items[i], manifest[i])
		}
		return part
	}
	return live
}
