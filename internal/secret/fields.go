package secret

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// Annotation records where Keelson has put decrypted values or secret variables into an object. So
	// whoever reads the object knows its secrets, without building what applied it.
	Annotation   = "keelson.dev/secret-fields"
	fieldsFormat = 1
	noFields     = `{"format":1}`

	// Blanked takes the place of a secret in the result of Blank. It is a plain word in YAML.
	Blanked = "keelsonblanked"
)

// Span is the start and the end of a part of a text, in bytes.
type Span [2]int

// Field is one secret place in an object.
type Field struct {
	Path Path `json:"path"`
	// Spans are the secret parts of a text. Without any, the whole value is secret.
	Spans []Span `json:"spans,omitempty"`
	// Key says that the last key of Path is secret too.
	Key bool `json:"key,omitempty"`
	// Length is that of the value when it was marked, by which a later change shows.
	Length int `json:"length,omitempty"`
}

type storedFields struct {
	Format int     `json:"format"`
	Fields []Field `json:"fields,omitempty"`
}

// Mark adds secret fields to an object's annotation. With none, it records that the object has none.
// The data of a Secret needs no record.
func Mark(u *unstructured.Unstructured, fields []Field) {
	isSecret := u.GroupVersionKind().GroupKind() == object.Secret
	fields = slices.DeleteFunc(slices.Clone(fields), func(field Field) bool { return isSecret && field.Path[0] != "metadata" })
	if isSecret && len(fields) == 0 {
		return
	}
	fields = append(Marked(u.Object), fields...)
	for i, field := range fields {
		fields[i].Length = lengthOf(field.Path.In(u.Object))
	}
	slices.SortStableFunc(fields, func(a, b Field) int { return slices.Compare(a.Path, b.Path) })
	text, _ := json.Marshal(storedFields{fieldsFormat, fields}) // It holds nothing that can fail.
	metadata, _ := u.Object["metadata"].(map[string]any)
	if annotations, present := metadata["annotations"].(map[string]any); present {
		annotations[Annotation] = string(text)
	} else if metadata != nil {
		metadata["annotations"] = map[string]any{Annotation: string(text)}
	}
}

// HasMarked reports whether an object with these annotations has secret fields.
func HasMarked(annotations map[string]string) bool {
	return annotations[Annotation] != "" && annotations[Annotation] != noFields
}

// Marked returns the fields that Mark recorded. If the record cannot be read, that is all but the metadata.
func Marked(content map[string]any) []Field {
	text, _ := Path{"metadata", "annotations", Annotation}.In(content).(string)
	var stored storedFields
	if text == "" || (json.Unmarshal([]byte(text), &stored) == nil && stored.Format == fieldsFormat) {
		var fields []Field
		for _, field := range stored.Fields {
			if len(field.Path) > 0 && field.Length == lengthOf(field.Path.In(content)) {
				fields = append(fields, field)
			} else if len(field.Path) > 0 {
				fields = append(fields, inEveryItem(content, nil, field)...)
			}
		}
		return fields
	}
	var all []Field
	for _, key := range slices.Sorted(maps.Keys(content)) {
		if key != "apiVersion" && key != "kind" && key != "metadata" {
			all = append(all, Field{Path: Path{key}})
		}
	}
	return all
}

func lengthOf(value any) int {
	return len(strings.Join(fault.Leaves(value), ""))
}

// inEveryItem is for a field that has changed since it was marked, as by a mirror or a webhook. Its spans
// no longer hold, and the secret may have moved to another item of any list on its path.
func inEveryItem(value any, at Path, field Field) (fields []Field) {
	if len(at) == len(field.Path) {
		return []Field{{Path: at, Key: field.Key}}
	}
	switch value := value.(type) {
	case map[string]any:
		if child, present := value[field.Path[len(at)]]; present {
			return inEveryItem(child, at.child(field.Path[len(at)]), field)
		}
	case []any:
		for i, item := range value {
			fields = append(fields, inEveryItem(item, at.child(strconv.Itoa(i)), field)...)
		}
	}
	return fields
}

// MarkedTexts returns the secrets at the marked fields of an object.
func MarkedTexts(o *object.Object) (texts []string) {
	if !HasMarked(o.Annotations) {
		return nil
	}
	content := o.ToUnstructured().Object
	for _, field := range Marked(content) {
		value := field.Path.In(content)
		if field.Key {
			texts = append(texts, field.Path[len(field.Path)-1])
		}
		if text, isText := value.(string); isText && fit(field.Spans, text) {
			for _, span := range field.Spans {
				texts = append(texts, text[span[0]:span[1]])
			}
		} else {
			texts = append(texts, fault.Leaves(value)...)
		}
	}
	return texts
}

// Blank copies an object, with Blanked in place of the secrets at its marked fields.
func Blank(content map[string]any) map[string]any { return replaceMarked(content, Blanked) }

// BlankAll copies values that are all secret, with Blanked in place of each.
func BlankAll(values map[string]any) map[string]any {
	return MapLeaves(values, func(Leaf) any { return Blanked })
}

// BlankCredentials copies values, with Blanked in place of the credentials that their keys tell of.
func BlankCredentials(values map[string]any) map[string]any {
	return MapLeaves(values, func(leaf Leaf) any { return ReplaceCredentials(leaf, func(any) any { return Blanked }) })
}

// BlankField decodes into one field of a typed object as Blank leaves it. It reports whether that
// field has a secret. If the field no longer decodes, into is left empty.
func BlankField(typed metav1.Object, into any, path ...string) (hasSecret bool) {
	if !HasMarked(typed.GetAnnotations()) {
		return false
	}
	var content map[string]any
	data, _ := json.Marshal(typed) // It was read from JSON.
	_ = utiljson.Unmarshal(data, &content)
	blanked := Path(path).In(Blank(content))
	if reflect.DeepEqual(blanked, Path(path).In(content)) {
		return false
	}
	data, _ = json.Marshal(blanked)
	_ = json.Unmarshal(data, into)
	return true
}

func replaceMarked(content map[string]any, word string) map[string]any {
	fields := Marked(content)
	return MapLeaves(content, func(leaf Leaf) any {
		var covering []Field
		for _, field := range fields {
			if len(field.Path) <= len(leaf.Path) && slices.Equal(field.Path, leaf.Path[:len(field.Path)]) {
				covering = append(covering, field)
			}
		}
		switch text, isText := leaf.Value.(string); {
		case len(covering) == 0:
			return leaf.Value
		case len(covering) == 1 && isText && fit(covering[0].Spans, text):
			return replaceSpans(text, covering[0].Spans, word)
		}
		return word
	})
}

// fit reports whether there are spans, in order and within the text. Someone may have edited that.
func fit(spans []Span, text string) bool {
	end := 0
	for _, span := range spans {
		if span[0] < end || span[1] < span[0] {
			return false
		}
		end = span[1]
	}
	return len(spans) > 0 && end <= len(text)
}

func replaceSpans(text string, spans []Span, word string) string {
	for _, span := range slices.Backward(spans) {
		text = text[:span[0]] + word + text[span[1]:]
	}
	return text
}

// spansBetween returns the parts of a text that lie between the given pieces, or else the whole text.
func spansBetween(text string, pieces []string) (spans []Span) {
	quoted := make([]string, len(pieces))
	for i, piece := range pieces {
		quoted[i] = regexp.QuoteMeta(piece)
	}
	var match []int
	if pattern, err := regexp.Compile(`(?s)^` + strings.Join(quoted, "(.*?)") + `$`); err == nil {
		match = pattern.FindStringSubmatchIndex(text)
	}
	if len(match) <= 2 {
		return []Span{{0, len(text)}}
	}
	for i := 2; i < len(match); i += 2 {
		spans = append(spans, Span{match[i], match[i+1]})
	}
	return spans
}

// Differences returns the fields in which an object differs from the same one without its secrets.
// Where a text of that one has Blanked, only the part that takes its place is secret.
func Differences(content, without map[string]any) []Field { return differences(nil, content, without) }

func differences(path Path, value, without any) (fields []Field) {
	if reflect.DeepEqual(value, without) {
		return nil
	}
	switch value := value.(type) {
	case map[string]any:
		entries, isMap := without.(map[string]any)
		if !isMap {
			break
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if other, present := entries[key]; present {
				fields = append(fields, differences(path.child(key), value[key], other)...)
			} else {
				fields = append(fields, Field{Path: path.child(key), Key: true})
			}
		}
		return fields
	case []any:
		items, _ := without.([]any)
		if len(items) != len(value) {
			break
		}
		for i := range value {
			fields = append(fields, differences(path.child(strconv.Itoa(i)), value[i], items[i])...)
		}
		return fields
	case string:
		if text, _ := without.(string); text != Blanked && strings.Contains(text, Blanked) {
			return []Field{{Path: path, Spans: spansBetween(value, strings.Split(text, Blanked))}}
		}
	}
	return []Field{{Path: path}}
}

// Holding returns the fields of an object that hold one of the secrets. It is for a secret that has
// gone through kustomize, which keeps no trace of where a value came from.
func Holding(content map[string]any, secrets []string) (fields []Field) {
	if len(secrets) == 0 {
		return nil
	}
	for _, leaf := range Leaves(content, func(leaf Leaf) bool {
		text := leaf.Text()
		identifies := slices.Contains([]string{"apiVersion", "kind", "metadata name", "metadata namespace"}, strings.Join(leaf.Path, " "))
		return text != "" && !identifies && slices.ContainsFunc(secrets, func(secret string) bool {
			return text == secret || (fault.Distinctive(secret) && strings.Contains(text, secret))
		})
	}) {
		fields = append(fields, Field{Path: leaf.Path})
	}
	return fields
}
