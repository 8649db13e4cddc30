package schema

import (
	"math"
	"slices"
)

// jsonType is a set of JSON types.
type jsonType uint8

const (
	typeString jsonType = 1 << iota
	typeInteger
	typeFraction
	typeBoolean
	typeList
	typeMap

	typeNumber = typeInteger | typeFraction
)

func typeOf(value any) jsonType {
	switch value := value.(type) {
	case string:
		return typeString
	case int64:
		return typeInteger
	case float64:
		if value == math.Trunc(value) && math.Abs(value) < math.MaxInt64 {
			return typeInteger
		}
		return typeFraction
	case bool:
		return typeBoolean
	case []any:
		return typeList
	case map[string]any:
		return typeMap
	default:
		return 0
	}
}

func (t jsonType) String() string {
	switch t {
	case typeString:
		return "a string"
	case typeInteger:
		return "an integer"
	case typeFraction:
		return "a decimal number"
	case typeNumber:
		return "a number"
	case typeInteger | typeString:
		return "an integer or a string"
	case typeBoolean:
		return "a boolean"
	case typeList:
		return "a list"
	case typeMap:
		return "a map"
	default:
		return "null"
	}
}

// shape is what a value may be. Go types and CRD schemas are both compiled to it, so that one walk
// serves both and knows each finding's exact path.
type shape struct {
	types jsonType // 0 allows all

	fields   map[string]*shape
	others   *shape // of the keys that fields lacks; if nil, they are unknown
	required []string
	items    *shape
	// gated marks the fields that may be behind a feature gate. Only a cluster's shapes have it.
	gated map[string]bool

	// A Go type has neither of these: to it, null means absent.
	keepsNull   bool
	rejectsNull bool // so that the API server drops a field that is null

	hasDefault bool

	// rules judge a value that has the right type.
	rules []rule
}

type rule func(value any, at path, v visitor)

// anything is the shape of a value that is stored as it is.
func anything() *shape {
	s := &shape{}
	s.others, s.items = s, s
	return s
}

// with returns a copy of s with one more rule.
func (s *shape) with(r rule) *shape {
	extended := *s
	extended.rules = append(slices.Clip(s.rules), r)
	return &extended
}

// visitor is told what a walk finds. A path is valid only during the call.
type visitor interface {
	invalid(at path, cause string)
	unknown(parent map[string]any, at path)
	droppedNull(parent map[string]any, key string)
}

func (s *shape) walk(value any, at path, v visitor) {
	if s.others == s || value == nil && (!s.rejectsNull || s.hasDefault) {
		return
	}
	if got := typeOf(value); s.types != 0 && s.types&got == 0 {
		v.invalid(at, mismatch(s.types, got))
		return
	}
	switch value := value.(type) {
	case map[string]any:
		s.walkMap(value, at, v)
	case []any:
		for i, item := range value {
			s.items.walk(item, append(at, i), v)
		}
	}
	for _, r := range s.rules {
		r(value, at, v)
	}
}

func (s *shape) walkMap(fields map[string]any, at path, v visitor) {
	for key, value := range fields {
		field, ok := s.fields[key]
		if !ok {
			field = s.others
		}
		switch {
		case field == nil:
			v.unknown(fields, append(at, key))
		case value == nil && field.rejectsNull:
			v.droppedNull(fields, key)
		default:
			field.walk(value, append(at, key), v)
		}
	}
	for _, key := range s.required {
		value, present := fields[key]
		field := s.fields[key]
		if field != nil && field.hasDefault {
			continue
		}
		if !present || value == nil && field != nil && !field.keepsNull {
			v.invalid(append(at, key), "is required")
		}
	}
}

func mismatch(want, got jsonType) string {
	cause := "must be " + want.String() + ", not " + got.String()
	if want&typeString != 0 && got&(typeNumber|typeBoolean) != 0 {
		cause += "; quote it"
	}
	return cause
}
