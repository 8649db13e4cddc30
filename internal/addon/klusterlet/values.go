package klusterlet

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	agentv1 "github.com/keelson-dev/keelson/api/agent/v1"
	"github.com/keelson-dev/keelson/internal/format"
)

const (
	annotationValues = "addon.open-cluster-management.io/values"
	// annotationOwnKeys holds an ownKeys.
	annotationOwnKeys = "keelson.dev/values-keys"
	ownKeysFormat     = 1
)

// ownKeys lists the keys that Keelson wrote in each map under "global", and so may withdraw.
type ownKeys struct {
	Format int                 `json:"format"`
	Global map[string][]string `json:"global"`
}

// tree is a chart's values, which have no fixed shape.
type tree = map[string]any

// mergeValues returns an add-on's two annotations as they must be, with "" for one that must be
// absent. Whatever else the values hold stays, and so does their spelling if nothing changes.
func mergeValues(annotations map[string]string, computed agentv1.GlobalValues) (map[string]string, error) {
	wanted := map[string]map[string]string{"imageOverrides": computed.ImageOverrides, "nodeSelector": computed.NodeSelector, "proxyConfig": computed.ProxyConfig}
	maps.DeleteFunc(wanted, func(_ string, entries map[string]string) bool { return len(entries) == 0 })
	own, err := readOwnKeys(annotations[annotationOwnKeys])
	if err != nil || len(wanted)+len(own.Global) == 0 {
		return nil, err
	}
	text := annotations[annotationValues]
	values, err := readValues(text)
	if err != nil {
		return nil, err
	}
	withdraw(values, own)
	if own, err = insert(values, wanted); err != nil {
		return nil, err
	}
	merged := map[string]string{annotationValues: "", annotationOwnKeys: ""}
	if before, _ := readValues(text); len(values) > 0 && reflect.DeepEqual(before, values) {
		merged[annotationValues] = text
	} else if len(values) > 0 {
		merged[annotationValues] = compact(values)
	}
	if len(own.Global) > 0 {
		merged[annotationOwnKeys] = compact(own)
	}
	return merged, nil
}

func compact(value any) string {
	data, _ := json.Marshal(value) // It holds only strings, and what was read from JSON.
	return string(data)
}

func readOwnKeys(text string) (own ownKeys, err error) {
	if text != "" {
		err = format.Record{Name: "annotation " + annotationOwnKeys, Version: ownKeysFormat, Repair: "remove it"}.Decode([]byte(text), &own)
	}
	return own, err
}

// readValues keeps numbers as they are written. Its error quotes nothing, as values may be secret.
func readValues(text string) (tree, error) {
	values := tree{}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if text != "" && (!json.Valid([]byte(text)) || decoder.Decode(&values) != nil || values == nil) {
		return nil, errors.New("the annotation " + annotationValues + " is not a JSON object; fix or remove it")
	}
	return values, nil
}

// withdraw removes keys, and the maps that this leaves empty.
func withdraw(values tree, own ownKeys) {
	global, _ := values["global"].(tree)
	for name, keys := range own.Global {
		section, ok := global[name].(tree)
		maps.DeleteFunc(section, func(key string, _ any) bool { return slices.Contains(keys, key) })
		if !ok || len(section) > 0 {
			continue
		}
		delete(global, name)
		if len(global) == 0 {
			delete(values, "global")
		}
	}
}

func insert(values tree, wanted map[string]map[string]string) (ownKeys, error) {
	own := ownKeys{Format: ownKeysFormat, Global: map[string][]string{}}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		section, ok := descend(values, "global", name)
		if !ok {
			return own, fmt.Errorf("in the annotation %s, global.%s must be a map; fix or remove it", annotationValues, name)
		}
		for key, value := range wanted[name] {
			section[key] = value
		}
		own.Global[name] = slices.Sorted(maps.Keys(wanted[name]))
	}
	return own, nil
}

// descend returns the map at a path, which it makes if need be. It fails if something else is in the way.
func descend(values tree, path ...string) (_ tree, ok bool) {
	for _, key := range path {
		if values[key] == nil {
			values[key] = tree{}
		}
		if values, ok = values[key].(tree); !ok {
			return nil, false
		}
	}
	return values, true
}
