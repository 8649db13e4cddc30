package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// parseJSON reads a run of JSON values into the syntax trees that YAML would give them.
func parseJSON(text []byte) ([]*yaml.Node, *syntaxError) {
	p := jsonParser{decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	p.decoder.UseNumber()
	var roots []*yaml.Node
	for len(bytes.TrimSpace(text[p.offset:])) > 0 {
		root, err := p.value(0)
		switch {
		case errors.Is(err, errDepth):
			return nil, &syntaxError{p.line, err.Error()}
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return nil, &syntaxError{p.line, "invalid JSON: the text ends too early"}
		case err != nil:
			// The decoder's own message quotes the input.
			p.advance()
			return nil, &syntaxError{p.line, "invalid JSON: unexpected character; check commas, quotes and brackets"}
		}
		roots = append(roots, root)
	}
	return roots, nil
}

type jsonParser struct {
	decoder      *json.Decoder
	text         []byte
	offset, line int
}

// advance moves the line count up to the decoder's place.
func (p *jsonParser) advance() {
	offset := int(p.decoder.InputOffset())
	p.line += bytes.Count(p.text[p.offset:offset], []byte("\n"))
	p.offset = offset
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	if depth > maxDepth {
		return nil, errDepth
	}
	token, err := p.decoder.Token()
	if err != nil {
		return nil, err
	}
	p.advance()
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: p.line}
	switch token := token.(type) {
	case string:
		node.Tag, node.Value, node.Style = "!!str", token, yaml.DoubleQuotedStyle
	case bool:
		node.Tag, node.Value = "!!bool", strconv.FormatBool(token)
	case json.Number:
		node.Tag, node.Value = "!!int", token.String()
		if _, err := token.Int64(); err != nil {
			node.Tag = "!!float"
		}
	case json.Delim:
		node.Kind, node.Tag = yaml.SequenceNode, "!!seq"
		if token == '{' {
			node.Kind, node.Tag = yaml.MappingNode, "!!map"
		}
		for p.decoder.More() {
			child, err := p.value(depth + 1)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		if _, err := p.decoder.Token(); err != nil {
			return nil, err
		}
		p.advance()
	}
	return node, nil
}
