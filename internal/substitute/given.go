package substitute

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes bounds a file of variables, at the size of a ConfigMap.
const maxFileBytes = 1 << 20

// Given are the variables of a command line.
type Given struct {
	// Files come first, and Pairs, each NAME=VALUE, over them. Of two in one list, the later wins.
	Files, Pairs []string
	// read holds what each file gave, since a pipe can be read only once.
	read *sync.Map
}

// NewGiven reads no file yet.
func NewGiven(files, pairs []string) Given { return Given{files, pairs, new(sync.Map)} }

// Read returns the variables, or nil if none were asked for.
func (g Given) Read() (map[string]string, error) {
	if len(g.Files)+len(g.Pairs) == 0 {
		return nil, nil
	}
	values := map[string]string{}
	for _, name := range g.Files {
		once, _ := g.read.LoadOrStore(name, sync.OnceValues(func() (map[string]string, error) { return readFile(name) }))
		own, err := once.(func() (map[string]string, error))()
		if err != nil {
			return nil, err
		}
		maps.Copy(values, own)
	}
	for i, pair := range g.Pairs {
		name, value, hasValue := strings.Cut(pair, "=")
		if !hasValue || !validName.MatchString(name) {
			return nil, fmt.Errorf("--var number %d is not NAME=VALUE; %s", i+1, nameRule)
		}
		values[name] = value
	}
	return values, nil
}

// lineError is a fault in a file of variables. It quotes nothing, since any text there may be a secret.
type lineError struct {
	line  int
	cause string
}

func readFile(name string) (map[string]string, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, fmt.Errorf("--var-file: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("--var-file: %w", err)
	case len(data) > maxFileBytes:
		return nil, fmt.Errorf("%s: a file of variables may have %d MiB", name, maxFileBytes>>20)
	case strings.Contains(string(data), "ENC[AES256_GCM,"):
		return nil, fmt.Errorf("%s is encrypted; pass --var-file <(sops decrypt --output-type dotenv FILE)", name)
	}
	parse := parseLines
	if slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
		parse = parseMap
	}
	values, lines := map[string]string{}, map[string]int{}
	failure := parse(string(data), func(line int, variable, value string) *lineError {
		if !validName.MatchString(variable) {
			return &lineError{line, nameRule}
		} else if first := lines[variable]; first > 0 {
			return &lineError{line, fmt.Sprintf("%s is also defined at line %d", variable, first)}
		}
		lines[variable], values[variable] = line, value
		return nil
	})
	if failure != nil {
		return nil, fmt.Errorf("%s:%d: %s", name, failure.line, failure.cause)
	}
	return values, nil
}

type definer func(line int, name, value string) *lineError

// parseLines reads NAME=VALUE as a shell's env file has it, and expands nothing.
func parseLines(text string, define definer) *lineError {
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		if !hasValue {
			return &lineError{i + 1, "this is not NAME=VALUE; a YAML or JSON file needs its extension"}
		}
		value, closed := unquote(value)
		if !closed {
			return &lineError{i + 1, "a value in quotes must end with them, on its own line"}
		}
		if failure := define(i+1, strings.TrimSpace(name), value); failure != nil {
			return failure
		}
	}
	return nil
}

// unquote drops the quotes around a value, and a comment after it.
func unquote(written string) (value string, closed bool) {
	text := strings.TrimSpace(written)
	if text == "" || (text[0] != '"' && text[0] != '\'') {
		value, _, _ = strings.Cut(written, " #")
		return strings.TrimSpace(value), true
	}
	value, rest, closed := strings.Cut(text[1:], text[:1])
	rest = strings.TrimSpace(rest)
	return value, closed && (rest == "" || rest[0] == '#')
}

// parseMap takes each value as it is written, so that 1.10 stays 1.10.
func parseMap(text string, define definer) *lineError {
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			line := 1
			_, _ = fmt.Sscanf(err.Error(), "yaml: line %d", &line) // Some errors name no line.
			return &lineError{line, "this is not valid YAML"}
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode && root.ShortTag() != "!!null" {
			return &lineError{root.Line, "this is not a map of names to values"}
		}
		for pair := range slices.Chunk(root.Content, 2) {
			name, value := pair[0], pair[1]
			if value.Alias != nil {
				value = value.Alias
			}
			if value.Kind != yaml.ScalarNode {
				return &lineError{name.Line, "a variable's value must be a string, a number or a boolean"}
			}
			if failure := define(name.Line, name.Value, value.Value); failure != nil {
				return failure
			}
		}
	}
}
