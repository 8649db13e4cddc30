package sops

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"gopkg.in/ini.v1"
)

// Every format is read into YAML's syntax tree, which keeps the order that the MAC depends on.

func text(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

func mapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode} }

func fieldIndex(node *yaml.Node, key string) int {
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// field returns an empty node if there is no such field.
func field(node *yaml.Node, key string) *yaml.Node {
	if i := fieldIndex(node, key); i >= 0 {
		return node.Content[i+1]
	}
	return &yaml.Node{}
}

func joinComments(first, second string) string { return strings.TrimSpace(first + "\n" + second) }

func removeField(node *yaml.Node, key string) {
	if i := fieldIndex(node, key); i >= 0 {
		node.FootComment = joinComments(node.Content[i].HeadComment, node.FootComment)
		node.Content = slices.Delete(node.Content, i, i+2)
	}
}

// parse returns a map for each document.
func parse(data []byte, from format) (documents []*yaml.Node, err error) {
	var root *yaml.Node
	switch from {
	case dotenvFormat:
		return []*yaml.Node{parseDotenv(data)}, nil
	case iniFormat:
		root, err = parseINI(data)
		return []*yaml.Node{root}, err
	case jsonFormat:
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if root, err = parseJSON(decoder); err == nil && root.Kind != yaml.MappingNode {
			err = errMalformed
		}
		return []*yaml.Node{root}, err
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		if root = document.Content[0]; root.Kind == yaml.MappingNode {
			root.HeadComment = joinComments(document.HeadComment, root.HeadComment)
			root.FootComment = joinComments(root.FootComment, document.FootComment)
			documents = append(documents, root)
		} else if root.ShortTag() != "!!null" {
			return nil, errMalformed
		}
	}
}

func parseJSON(decoder *json.Decoder) (*yaml.Node, error) {
	token, err := decoder.Token()
	switch token := token.(type) {
	case string:
		return text(token), err
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}, err
	case json.Delim:
		node := mapping()
		if token == '[' {
			node.Kind = yaml.SequenceNode
		}
		for decoder.More() {
			child, err := parseJSON(decoder)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		_, err = decoder.Token()
		return node, err
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(token)}, err
}

func parseDotenv(data []byte) *yaml.Node {
	root, metadata := mapping(), mapping()
	var comments []string
	for line := range strings.SplitSeq(string(data), "\n") {
		name, value, _ := strings.Cut(line, "=")
		value = strings.ReplaceAll(value, `\n`, "\n")
		if flat, isMetadata := strings.CutPrefix(name, "sops_"); isMetadata {
			unflatten(metadata, flat, value)
		} else if strings.HasPrefix(line, "#") {
			comments = append(comments, line)
		} else if line != "" {
			key := text(name)
			key.HeadComment, comments = strings.Join(comments, "\n"), nil
			root.Content = append(root.Content, key, text(value))
		}
	}
	root.FootComment, root.Content = strings.Join(comments, "\n"), append(root.Content, text("sops"), metadata)
	return root
}

func parseINI(data []byte) (*yaml.Node, error) {
	file, err := ini.LoadSources(ini.LoadOptions{AllowNonUniqueSections: true}, data)
	if err != nil {
		return nil, err
	}
	root := mapping()
	for _, section := range file.Sections() {
		entries := mapping()
		for _, key := range section.Keys() {
			if section.Name() == "sops" {
				unflatten(entries, key.Name(), strings.ReplaceAll(key.Value(), `\n`, "\n"))
			} else {
				name := text(key.Name())
				name.HeadComment = key.Comment
				entries.Content = append(entries.Content, name, text(key.Value()))
			}
		}
		entries.HeadComment = section.Comment
		root.Content = append(root.Content, text(section.Name()), entries)
	}
	return root, nil
}

// unflatten sets a value of the metadata by a name such as age__list_0__map_enc.
func unflatten(node *yaml.Node, name, value string) {
	const mostRecipients = 1000
	for step := range strings.SplitSeq("map_"+name, "__") {
		key, isKey := strings.CutPrefix(step, "map_")
		if isKey {
			node.Kind = yaml.MappingNode
			if fieldIndex(node, key) < 0 {
				node.Content = append(node.Content, text(key), &yaml.Node{})
			}
			node = field(node, key)
			continue
		}
		index, err := strconv.Atoi(strings.TrimPrefix(step, "list_"))
		if err != nil || index < 0 || index > mostRecipients {
			return
		}
		for node.Kind = yaml.SequenceNode; len(node.Content) <= index; {
			node.Content = append(node.Content, mapping())
		}
		node = node.Content[index]
	}
	*node = yaml.Node{Kind: yaml.ScalarNode, Value: value}
}

// emit writes documents as the sops program would.
func emit(documents []*yaml.Node, to format) ([]byte, error) {
	var out bytes.Buffer
	var err error
	switch root := documents[0]; to {
	case binaryFormat:
		if len(root.Content) != 2 || root.Content[0].Value != "data" {
			return nil, errors.New("it holds fields, so its name must end in .yaml, .json, .env or .ini")
		}
		return []byte(root.Content[1].Value), nil
	case yamlFormat:
		encoder := yaml.NewEncoder(&out)
		for _, document := range documents {
			err = errors.Join(err, encoder.Encode(document))
		}
	case jsonFormat:
		err = json.Indent(&out, append(appendJSON(nil, root), '\n'), "", "\t")
	case dotenvFormat:
		err = emitDotenv(&out, root)
	case iniFormat:
		err = emitINI(&out, root)
	}
	if err != nil {
		return nil, errors.New("its content does not fit the format that its name stands for")
	}
	return out.Bytes(), nil
}

func appendJSON(out []byte, node *yaml.Node) []byte {
	if node.Kind == yaml.ScalarNode {
		var value any = node.Value
		if tag := node.ShortTag(); tag != "!!str" && tag != "!!timestamp" {
			_ = node.Decode(&value) // Then it stays text.
		}
		data, _ := json.Marshal(value) // The gap fails the whole.
		return append(out, data...)
	}
	brackets := "[]"
	if node.Kind == yaml.MappingNode {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			out = append(out, ':')
		} else if i > 0 {
			out = append(out, ',')
		}
		out = appendJSON(out, child)
	}
	return append(out, brackets[1])
}

func emitDotenv(out *bytes.Buffer, root *yaml.Node) error {
	comment := func(lines string) {
		if lines != "" {
			out.WriteString(lines + "\n")
		}
	}
	for pair := range slices.Chunk(root.Content, 2) {
		if pair[1].Kind != yaml.ScalarNode {
			return errMalformed
		}
		comment(pair[0].HeadComment)
		fmt.Fprintf(out, "%s=%s\n", pair[0].Value, strings.ReplaceAll(pair[1].Value, "\n", `\n`))
	}
	comment(root.FootComment)
	return nil
}

func emitINI(out *bytes.Buffer, root *yaml.Node) error {
	file := ini.Empty(ini.LoadOptions{AllowNonUniqueSections: true})
	file.DeleteSection(ini.DefaultSection)
	for pair := range slices.Chunk(root.Content, 2) {
		section, err := file.NewSection(pair[0].Value)
		if err != nil || pair[1].Kind != yaml.MappingNode {
			return errMalformed
		}
		section.Comment = strings.TrimLeft(pair[1].HeadComment, "#; ")
		for entry := range slices.Chunk(pair[1].Content, 2) {
			key, err := section.NewKey(entry[0].Value, entry[1].Value)
			if err != nil {
				return err
			}
			key.Comment = strings.TrimLeft(entry[0].HeadComment, "#; ")
		}
	}
	_, err := file.WriteTo(out)
	return err
}
