package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// EncodeValues writes decoded JSON as YAML that reads the same by YAML 1.1, which Helm follows, and by 1.2.
func EncodeValues(values map[string]any) ([]byte, error) { return encodeValues(values, nil) }

// encodeValues puts the strings of quoted in quotes, whether they need them or not.
func encodeValues(values map[string]any, quoted map[string]bool) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(nodeOf(values, quoted)), encoder.Close())
	return text.Bytes(), err
}

func nodeOf(value any, quoted map[string]bool) *yaml.Node {
	scalar := func(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }
	switch value := value.(type) {
	case nil:
		return scalar("null")
	case map[string]any:
		node := &yaml.Node{Kind: yaml.MappingNode}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, nodeOf(key, quoted), nodeOf(value[key], quoted))
		}
		return node
	case []any:
		node := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			node.Content = append(node.Content, nodeOf(item, quoted))
		}
		return node
	case string:
		node := scalar(value)
		node.Tag = "!!str"
		if quoted[value] || needsQuotes(value) {
			node.Style = yaml.DoubleQuotedStyle
		}
		return node
	case float64:
		if value == math.Trunc(value) && math.Abs(value) < math.MaxInt64 {
			return scalar(strconv.FormatFloat(value, 'f', -1, 64))
		}
	}
	return scalar(fmt.Sprint(value))
}

// needsQuotes picks the strings that the encoder would leave bare, or write as a block, and that may not read back the same.
func needsQuotes(text string) bool {
	_, isWord := new(converter).scalar(&yaml.Node{Value: text}).(bool)
	startsWithSpace := strings.IndexAny(text, " \t\n") == 0
	return isWord || startsWithSpace || text == "<<" || strings.ContainsAny(text, "\r\u0085\u2028\u2029\ufeff")
}

// noteQuoted remembers the variables that a document has in quotes, since those decide what a replaced one is read as.
func (m *mergedValues) noteQuoted(source []byte) {
	if !bytes.Contains(source, []byte("${")) {
		return
	}
	if m.quoted == nil {
		m.quoted = map[string]bool{}
	}
	for due, _, _ := parseSection(source, false); len(due) > 0; due = append(due[1:], due[0].Content...) {
		if node := due[0]; node.Style&(yaml.DoubleQuotedStyle|yaml.SingleQuotedStyle) != 0 && strings.Contains(node.Value, "${") {
			m.quoted[node.Value] = true
		}
	}
}
