package sops

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	getsops "github.com/getsops/sops/v3"
	"github.com/getsops/sops/v3/config"
	"github.com/getsops/sops/v3/stores"
	dotenvstore "github.com/getsops/sops/v3/stores/dotenv"
	inistore "github.com/getsops/sops/v3/stores/ini"
	jsonstore "github.com/getsops/sops/v3/stores/json"
	yamlstore "github.com/getsops/sops/v3/stores/yaml"
	"go.yaml.in/yaml/v3"
)

const (
	// maxSize bounds one encrypted file or object, as Flux does.
	maxSize = 5 << 20
	// maxKeys bounds the maps over which the sops module takes quadratic time: a document's top level, and any in YAML.
	maxKeys = 10_000
)

// ErrMixed is the error for a stream whose documents were not encrypted together.
var ErrMixed = errors.New("it joins the documents of several files")

var (
	// errMalformed stands for any error of a parser, which may quote the text.
	errMalformed   = errors.New("it is not a well-formed SOPS document")
	errTooManyKeys = errors.New("it has a map with more than the limit of 10,000 keys for encrypted files")
)

type format int

const (
	binaryFormat format = iota
	yamlFormat
	jsonFormat
	dotenvFormat
	iniFormat
)

// formatNamed goes by a name's extension.
func formatNamed(name string) format {
	return map[string]format{
		".yaml": yamlFormat, ".yml": yamlFormat, ".json": jsonFormat, ".dockerconfigjson": jsonFormat, ".env": dotenvFormat, ".ini": iniFormat,
	}[filepath.Ext(name)]
}

// formatOf recognises an encrypted document by the way that it spells its MAC.
func formatOf(data []byte) (format, bool) {
	has := func(text string) bool { return bytes.Contains(data, []byte(text)) }
	switch {
	case !has("ENC[AES256_GCM,"):
	case has("\nsops_mac=ENC["):
		return dotenvFormat, true
	case has("\n[sops]"):
		return iniFormat, true
	case has("\nsops:") && has("mac: ENC["):
		return yamlFormat, true
	case has(`"sops":`) && (has(`"mac": "ENC[`) || has(`"mac":"ENC[`)) && json.Valid(withoutBOM(data)):
		return jsonFormat, true
	}
	return 0, false
}

func withoutBOM(data []byte) []byte { return bytes.TrimPrefix(data, []byte("\ufeff")) }

// store returns the sops module's reader and writer of a format, and how that spells the metadata.
func (f format) store() (getsops.Store, stores.MetadataOpts) {
	switch f {
	case yamlFormat:
		return yamlstore.NewStore(&config.YAMLStoreConfig{}), stores.MetadataOpts{}
	case jsonFormat:
		return jsonstore.NewStore(&config.JSONStoreConfig{}), stores.MetadataOpts{}
	case dotenvFormat:
		return dotenvstore.NewStore(&config.DotenvStoreConfig{}), stores.MetadataOpts{Flatten: stores.MetadataFlattenFull}
	case iniFormat:
		return inistore.NewStore(&config.INIStoreConfig{}), stores.MetadataOpts{Flatten: stores.MetadataFlattenBelowTop, EscapeNewlines: true}
	}
	return jsonstore.NewBinaryStore(&config.JSONBinaryStoreConfig{}), stores.MetadataOpts{}
}

// load reads an encrypted file. It takes the store's two steps apart, since the store would trip over an empty
// document, and would drop the metadata of all documents but the first unseen.
func load(data []byte, from format) (tree getsops.Tree, err error) {
	if len(data) > maxSize {
		return tree, fmt.Errorf("it is larger than the limit of %d MiB for encrypted files", maxSize>>20)
	}
	data = withoutBOM(data)
	if bytes.HasSuffix(data, []byte("\r\n")) { // The sops program ends no file so.
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	}
	if from == yamlFormat {
		if err := checkYAML(data); err != nil {
			return tree, err
		}
	}
	store, spelling := from.store()
	documents, err := store.LoadPlainFile(data)
	documents = slices.DeleteFunc(documents, func(document getsops.TreeBranch) bool {
		return !slices.ContainsFunc(document, func(item getsops.TreeItem) bool { return !isComment(item.Key) })
	})
	if err != nil || len(documents) == 0 {
		return tree, errMalformed
	}
	for _, document := range documents {
		if len(document) > maxKeys {
			return tree, errTooManyKeys
		} else if macOf(document) != macOf(documents[0]) {
			return tree, ErrMixed
		}
	}
	replaceLeaves(field[getsops.TreeBranch](documents[0], stores.SopsMetadataKey), timeAsText)
	if tree.Branches, tree.Metadata, err = stores.ExtractMetadata(documents, spelling); err != nil {
		return tree, errMalformed
	}
	return tree, nil
}

func macOf(document getsops.TreeBranch) string {
	return field[string](field[getsops.TreeBranch](document, stores.SopsMetadataKey), "mac")
}

// checkYAML refuses aliases, which SOPS never writes and its store would follow without end, and maps past the limit.
func checkYAML(data []byte) error {
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return errMalformed
		}
		for nodes := document.Content; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
			if node := nodes[0]; node.Kind == yaml.AliasNode {
				return errMalformed
			} else if node.Kind == yaml.MappingNode && len(node.Content) > 2*maxKeys {
				return errTooManyKeys
			}
		}
	}
}

// emit writes documents as the sops program would.
func emit(documents getsops.TreeBranches, to format) (data []byte, err error) {
	if root := documents[0]; to == binaryFormat && (len(root) != 1 || root[0].Key != "data") {
		return nil, errors.New("it holds fields, so its name must end in .yaml, .json, .env or .ini")
	}
	if to == jsonFormat {
		// The JSON store takes time that is quadratic in the length of a map or a list.
		var out bytes.Buffer
		err = json.Indent(&out, append(appendJSON(nil, documents[0]), '\n'), "", "\t")
		data = out.Bytes()
	} else {
		store, _ := to.store()
		data, err = store.EmitPlainFile(documents)
	}
	if err != nil {
		return nil, errors.New("its content does not match the format of its file extension")
	}
	return data, nil
}

// appendJSON spoils the whole for a value that JSON cannot hold.
func appendJSON(out []byte, value any) []byte {
	switch value := value.(type) {
	case getsops.TreeBranch:
		out = append(out, '{')
		for _, item := range value {
			if !isComment(item.Key) {
				out = append(appendJSON(append(appendJSON(out, item.Key), ':'), item.Value), ',')
			}
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}')
	case []any:
		out = append(out, '[')
		for _, item := range value {
			if !isComment(item) {
				out = append(appendJSON(out, item), ',')
			}
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']')
	case getsops.Comment:
	default:
		if data, err := json.Marshal(value); err == nil {
			return append(out, data...)
		}
	}
	return append(out, '?')
}
