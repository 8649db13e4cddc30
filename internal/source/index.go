package source

import (
	"bytes"
	"encoding/json"
	"iter"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
)

// maxYAMLPiece bounds what the YAML parser is given at once, since it needs
// some twenty times that in memory.
const maxYAMLPiece = 16 << 20

// An index is a classic repository's index.yaml.
//
// Real ones reach tens of megabytes, of which a caller wants one chart. So an
// index in block style is cut up by indentation, and only the wanted chart is
// parsed, one version at a time.
type index struct {
	requested time.Time
	digest    string
	// charts parse their versions on first use.
	charts map[string]func() ([]indexEntry, error)
}

type indexEntry struct {
	Version    string   `json:"version" yaml:"version"`
	Digest     string   `json:"digest"  yaml:"digest"`
	URLs       []string `json:"urls"    yaml:"urls"`
	Deprecated bool     `json:"deprecated" yaml:"deprecated"`
}

func parseIndex(data []byte) (*index, error) {
	idx := &index{digest: digestOf(data), charts: map[string]func() ([]indexEntry, error){}}
	data = withoutBOM(data)
	whole := sync.OnceValues(func() (map[string][]indexEntry, error) { return decodeIndex(data) })
	fromWhole := func(name string) ([]indexEntry, error) {
		all, err := whole()
		return all[name], err
	}

	if sections, ok := chartSections(data); ok {
		for name, section := range sections {
			idx.charts[name] = sync.OnceValues(func() ([]indexEntry, error) {
				if entries, ok := decodeSection(section); ok {
					return entries, nil
				}
				// An alias may point into another piece.
				return fromWhole(name)
			})
		}
		return idx, nil
	}
	all, err := whole()
	for name := range all {
		idx.charts[name] = func() ([]indexEntry, error) { return fromWhole(name) }
	}
	return idx, err
}

func decodeIndex(data []byte) (map[string][]indexEntry, error) {
	var document struct {
		APIVersion string                  `json:"apiVersion" yaml:"apiVersion"`
		Entries    map[string][]indexEntry `json:"entries"    yaml:"entries"`
	}
	var err error
	switch {
	case json.Valid(data):
		err = json.Unmarshal(data, &document)
	case len(data) > maxYAMLPiece:
		return nil, tooLarge("an index that is neither JSON nor plain block-style YAML", maxYAMLPiece)
	default:
		err = yaml.Unmarshal(data, &document)
	}
	if document.APIVersion == "" {
		return nil, fail(refused, "the answer is not a readable chart repository index; check that the URL is the repository's and not a web page")
	}
	if err != nil {
		return nil, fail(refused, "the index is malformed: %.300s", err)
	}
	return document.Entries, nil
}

// chartSections returns the text under each key of "entries", if the index is in block style.
func chartSections(data []byte) (map[string][]byte, bool) {
	top, ok := blockMapping(data)
	if _, versioned := top["apiVersion"]; !ok || !versioned {
		return nil, false
	}
	entries, ok := blockBody(top["entries"])
	if !ok {
		return nil, false
	}
	return blockMapping(entries)
}

func decodeSection(section []byte) (entries []indexEntry, ok bool) {
	list, ok := blockBody(section)
	if !ok {
		return nil, false
	}
	for item := range cutBlocks(list, isListItem) {
		var one []indexEntry
		if len(item) > maxYAMLPiece || len(entries) > maxVersions || yaml.Unmarshal(item, &one) != nil {
			return nil, false
		}
		entries = append(entries, one...)
	}
	return entries, true
}

// blockMapping returns what follows each key's colon. It handles only unquoted, one-word keys.
func blockMapping(text []byte) (map[string][]byte, bool) {
	mapping := map[string][]byte{}
	// A list may stand at the indentation of its key; "---" opens the document.
	for block := range cutBlocks(text, func(line []byte) bool { return line[0] != '-' }) {
		key, rest, ok := bytes.Cut(bytes.TrimLeft(block, " "), []byte(":"))
		if !ok && string(bytes.TrimSpace(key)) == "---" {
			continue
		}
		if !ok || bytes.ContainsAny(key, " \n\"'{[&*!<") || len(mapping) > maxVersions {
			return nil, false
		}
		mapping[string(key)] = rest
	}
	return mapping, true
}

// blockBody returns the lines under a key, if nothing stands on the key's own line.
func blockBody(afterColon []byte) ([]byte, bool) {
	rest, body, _ := bytes.Cut(afterColon, []byte("\n"))
	return body, len(bytes.TrimSpace(rest)) == 0
}

func isListItem(line []byte) bool { return line[0] == '-' }

// cutBlocks cuts text before each line that opens a block and is indented no deeper than the first.
func cutBlocks(text []byte, opens func(line []byte) bool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		indent, start, end := -1, 0, 0
		for line := range bytes.Lines(text) {
			content := bytes.TrimLeft(line, " ")
			switch depth := len(line) - len(content); {
			case indent >= 0 && depth > indent, len(bytes.TrimSpace(content)) == 0, content[0] == '#':
			case indent < 0:
				indent, start = depth, end
			case opens(content):
				if !yield(text[start:end]) {
					return
				}
				start = end
			}
			end += len(line)
		}
		if indent >= 0 {
			yield(text[start:])
		}
	}
}
