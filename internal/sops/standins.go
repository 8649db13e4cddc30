package sops

import (
	"encoding/base64"
	"slices"
	"strings"

	getsops "github.com/getsops/sops/v3"

	"github.com/keelson-dev/keelson/internal/object"
)

// isNameless reports whether not even the kind of a document's object can be read.
func isNameless(document getsops.TreeBranch) bool {
	return IsCiphertext(field[string](document, "kind"))
}

// withStandIns replaces each ciphertext, in place, with a value of its type.
func withStandIns(documents getsops.TreeBranches) getsops.TreeBranches {
	for _, document := range documents {
		for i, item := range document {
			encoded := item.Key == "binaryData" || (item.Key == "data" && field[string](document, "kind") == "Secret")
			document[i].Value = standIn(item.Key, item.Value, encoded)
		}
	}
	return documents
}

func standIn(key, value any, encoded bool) any {
	switch value := value.(type) {
	case getsops.TreeBranch:
		for i, item := range value {
			value[i].Value = standIn(item.Key, item.Value, encoded)
		}
	case []any:
		for i, item := range value {
			value[i] = standIn(key, item, encoded)
		}
	case string:
		if IsCiphertext(value) {
			name, _ := key.(string)
			return standInFor(name, value, encoded)
		}
	}
	return value
}

func standInFor(key, ciphertext string, encoded bool) any {
	text := object.StandIn
	switch {
	case strings.HasSuffix(ciphertext, ",type:bool]"):
		return false
	case strings.HasSuffix(ciphertext, ",type:int]"), strings.HasSuffix(ciphertext, ",type:float]"):
		return 1
	case slices.Contains([]format{yamlFormat, jsonFormat}, formatNamed(key)):
		text = "{}"
	}
	if encoded {
		return base64.StdEncoding.EncodeToString([]byte(text))
	}
	return text
}
