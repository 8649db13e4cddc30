package manifest

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// converter turns a syntax tree into the value that kubectl would send, and indexes its lines.
// The tree must have passed the gauge.
type converter struct {
	file        string
	linesBefore int
	flaws       Problems
	aliasDepth  int
	// yaml12 keeps words such as yes and off as text.
	yaml12 bool
}

// flaw records a problem at line, unless it is met through an alias: then it was recorded at the anchor.
func (c *converter) flaw(severity Severity, line int32, format string, args ...any) {
	if c.aliasDepth == 0 {
		c.flaws = append(c.flaws, Problem{Position: Position{c.file, int(line)}, Severity: severity, Message: fmt.Sprintf(format, args...), Kind: kindOf(format)})
	}
}

func (c *converter) line(node *yaml.Node) int32 { return int32(c.linesBefore + node.Line) }

func (c *converter) convert(node *yaml.Node) (any, lineIndex) {
	switch node.Kind {
	case yaml.AliasNode:
		c.aliasDepth++
		value, lines := c.convert(node.Alias)
		c.aliasDepth--
		lines.line = c.line(node)
		return value, lines
	case yaml.MappingNode:
		return c.mapping(node)
	case yaml.SequenceNode:
		items := make([]any, len(node.Content))
		lines := lineIndex{line: c.line(node), isList: true, children: make([]lineIndex, len(items))}
		for i, item := range node.Content {
			items[i], lines.children[i] = c.convert(item)
		}
		return items, lines
	default:
		value := c.scalar(node)
		if number, ok := value.(float64); ok {
			value = c.number(node, number)
		}
		return value, lineIndex{line: c.line(node)}
	}
}

func (c *converter) mapping(node *yaml.Node) (any, lineIndex) {
	type entry struct {
		lines   lineIndex
		written bool // here, not brought in by a merge
	}
	fields := make(map[string]any, len(node.Content)/2)
	entries := make(map[string]entry, len(node.Content)/2)
	for pair := range slices.Chunk(node.Content, 2) {
		line := c.line(pair[0])
		value, lines := c.convert(pair[1])
		if pair[0].Tag == "!!merge" {
			for key, merged := range c.merged(located{value: value, lines: lines}) {
				// kubectl lets a merge replace the keys above it, where the YAML specification does not.
				if old, set := fields[key]; set && !reflect.DeepEqual(old, merged.value) {
					c.flaw(Warning, line, "the merge replaces %q of line %d; put << first in its map", key, entries[key].lines.line)
				}
				fields[key], entries[key] = merged.value, entry{merged.lines, entries[key].written}
			}
			continue
		}
		key, ok := c.key(pair[0])
		if !ok {
			c.flaw(Error, line, "a key must be a string, number or boolean; if this is a {{ template }}, render it first")
			continue
		}
		if first := entries[key]; first.written {
			c.flaw(Error, line, "duplicate key %q, first on line %d; remove one, or put --- between two objects", key, first.lines.line)
			continue
		}
		lines.key, lines.line = key, line
		fields[key], entries[key] = value, entry{lines, true}
	}
	lines := lineIndex{line: c.line(node), children: make([]lineIndex, 0, len(entries))}
	for _, e := range entries {
		lines.children = append(lines.children, e.lines)
	}
	slices.SortFunc(lines.children, byKey)
	return fields, lines
}

// merged returns the fields that the value of a "<<" key brings in. Of several maps, the first wins.
func (c *converter) merged(v located) map[string]located {
	sources := []located{v}
	if v.lines.isList {
		sources = v.items()
	}
	merged := map[string]located{}
	for _, source := range slices.Backward(sources) {
		fields, ok := source.value.(map[string]any)
		if !ok {
			c.flaw(Error, source.lines.line, "<< needs a map or a list of maps")
		}
		for key := range fields {
			merged[key] = source.field(key)
		}
	}
	return merged
}

// key spells a map key as a JSON one.
func (c *converter) key(node *yaml.Node) (string, bool) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.Kind != yaml.ScalarNode {
		return "", false
	}
	switch key := c.scalar(node).(type) {
	case string:
		return key, true
	case bool, int64:
		return fmt.Sprint(key), true
	case float64:
		return strconv.FormatFloat(key, 'g', -1, 32), true
	default:
		return "", false
	}
}

// scalar reads a value by the rules of YAML 1.1, as kubectl does; the parser itself follows 1.2.
func (c *converter) scalar(node *yaml.Node) any {
	if (node.Style == 0 && !c.yaml12) || node.Tag == "!!bool" {
		switch node.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false
		}
	}
	if !slices.Contains([]string{"!!null", "!!bool", "!!int", "!!float", "!!binary"}, node.Tag) {
		return node.Value
	}
	var value any
	if node.Decode(&value) != nil {
		c.flaw(Error, c.line(node), "the value is not a valid %s", node.Tag)
	}
	switch value := value.(type) {
	case int:
		return int64(value)
	case uint64:
		return float64(value)
	case string:
		if !utf8.ValidString(value) {
			c.flaw(Error, c.line(node), "the !!binary value is not text; remove the tag to send it as base64")
		}
	}
	return value
}

// number returns what a float becomes by way of JSON, where 1.0 and 1 are the same.
func (c *converter) number(node *yaml.Node, number float64) any {
	if math.IsInf(number, 0) || math.IsNaN(number) {
		c.flaw(Error, c.line(node), "Kubernetes has no infinite or NaN numbers; if this is text, quote it")
		return nil
	}
	if whole, err := strconv.ParseInt(strconv.FormatFloat(number, 'f', -1, 64), 10, 64); err == nil {
		return whole
	}
	return number
}
