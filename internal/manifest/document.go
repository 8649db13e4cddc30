package manifest

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// document is one YAML document or one top-level JSON value.
type document struct {
	located
	isJSON bool
	// source is the text of the document's section.
	source []byte
	// flaws are duplicate keys and the like, which matter only if the document is used.
	flaws Problems
}

// section is the text between two document markers. Each is parsed alone,
// so that a syntax error does not hide what follows it.
type section struct {
	text        []byte
	linesBefore int
}

// decodeText returns a file's content as UTF-8 that ends in a newline.
func (l *loader) decodeText(file string, data []byte) ([]byte, bool) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		l.problems.Errorf(Position{File: file}, "%v", err)
		return nil, false
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) {
			l.problems.Errorf(Position{file, number}, "the text is not valid UTF-8; save the file as UTF-8")
			return nil, false
		}
	}
	// As for kubectl, a block of text at the end keeps its newline even if the file has none.
	if !bytes.HasSuffix(text, []byte("\n")) {
		text = append(text, '\n')
	}
	return text, true
}

// sections splits text at "---" and "...", which YAML allows nowhere else at the start of a line.
func sections(text []byte) iter.Seq[section] {
	return func(yield func(section) bool) {
		start, linesBefore, offset, number := 0, 0, 0, 0
		for line := range bytes.Lines(text) {
			if isMarker, hasContent := marker(line); isMarker {
				if offset > start && !yield(section{text[start:offset], linesBefore}) {
					return
				}
				start, linesBefore = offset, number
				if !hasContent {
					start, linesBefore = offset+len(line), number+1
				}
			}
			offset, number = offset+len(line), number+1
		}
		if offset > start {
			yield(section{text[start:], linesBefore})
		}
	}
}

// marker reports whether line separates documents, and whether the next one starts on that very line.
func marker(line []byte) (isMarker, hasContent bool) {
	if bytes.HasPrefix(line, []byte("%YAML 1.")) {
		return true, false
	}
	if !bytes.HasPrefix(line, []byte("---")) && !bytes.HasPrefix(line, []byte("...")) {
		return false, false
	}
	rest := bytes.TrimSpace(line[3:])
	if len(rest) == 0 || rest[0] == '#' {
		return true, false
	}
	return line[3] == ' ' || line[3] == '\t', true
}

// documents yields the documents of text that are not empty, and reports those that cannot be read.
func (l *loader) documents(file string, text []byte) iter.Seq[document] {
	return func(yield func(document) bool) {
		for s := range sections(text) {
			roots, isJSON, failure := parseSection(s.text, strings.EqualFold(filepath.Ext(file), ".json"))
			if failure != nil {
				l.problems.Errorf(Position{file, s.linesBefore + failure.line}, "%s", failure.cause)
			}
			g := gauge{aliasBytes: l.aliasBytes, anchors: map[*yaml.Node]extent{}}
			for _, root := range roots {
				if _, line, err := g.measure(root, 0); err != nil {
					l.problems.Errorf(Position{file, s.linesBefore + line}, "%v", err)
					break
				}
				l.aliasBytes = g.aliasBytes
				c := converter{file: file, linesBefore: s.linesBefore, yaml12: l.yaml12}
				value, lines := c.convert(root)
				if value == nil && len(c.flaws) == 0 {
					continue
				}
				if l.halted || !yield(document{located{value, file, lines}, isJSON, s.text, c.flaws}) {
					return
				}
			}
		}
	}
}

// parseSection reads JSON as JSON, since YAML parsers refuse some of it, and all else as YAML.
func parseSection(text []byte, namedJSON bool) (roots []*yaml.Node, isJSON bool, failure *syntaxError) {
	var jsonFailure *syntaxError
	if start := bytes.TrimSpace(text); len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		if roots, jsonFailure = parseJSON(text); jsonFailure == nil {
			return roots, true, nil
		}
	}
	roots, failure = parseYAML(text)
	if failure != nil && jsonFailure != nil && namedJSON {
		failure = jsonFailure
	}
	// YAML would take the comment and the JSON's first key for one key, and the object would be skipped.
	if start := bytes.TrimSpace(text); namedJSON && (bytes.HasPrefix(start, []byte("//")) || bytes.HasPrefix(start, []byte("/*"))) {
		_, failure = parseJSON(text)
		return nil, false, failure
	}
	return roots, false, failure
}

func parseYAML(text []byte) ([]*yaml.Node, *syntaxError) {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		if err := decoder.Decode(&node); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, explainYAML(text, err)
		}
		roots = append(roots, node.Content...)
	}
}
