package schema

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// goShapes compiles Go API types to the shapes of their JSON form, each once.
type goShapes map[reflect.Type]*shape

func (g goShapes) of(t reflect.Type) *shape {
	if t.Kind() == reflect.Pointer {
		return g.of(t.Elem())
	}
	if s, ok := g[t]; ok {
		return s
	}
	// Registered before it is filled in, because a type can contain itself.
	s := &shape{}
	g[t] = s
	if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()) {
		s.others, s.items, s.rules = anything(), anything(), []rule{decodesAs(t)}
		if t == reflect.TypeFor[intstr.IntOrString]() {
			s.types = typeInteger | typeString
		}
		return s
	}
	switch t.Kind() {
	case reflect.String:
		s.types = typeString
		if values := builtinEnum(t); values != nil {
			s.rules = []rule{oneOf(values)}
		}
	case reflect.Bool:
		s.types = typeBoolean
	case reflect.Int32:
		s.types, s.rules = typeInteger, []rule{fitsInt32}
	case reflect.Int64:
		s.types = typeInteger
	case reflect.Float64:
		s.types = typeNumber
	case reflect.Map:
		s.types, s.others = typeMap, g.of(t.Elem())
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			s.types, s.rules = typeString, []rule{isBase64}
		} else {
			s.types, s.items = typeList, g.of(t.Elem())
		}
	case reflect.Struct:
		g.fillStruct(s, t)
	default:
		s.others, s.items = s, s
	}
	return s
}

func (g goShapes) fillStruct(s *shape, t reflect.Type) {
	s.types, s.fields, s.required = typeMap, map[string]*shape{}, builtinRequired(t)
	for field := range t.Fields() {
		switch name, _, _ := strings.Cut(field.Tag.Get("json"), ","); {
		case name == "" && field.Anonymous:
			maps.Copy(s.fields, g.of(field.Type).fields)
		case name != "" && name != "-":
			s.fields[name] = g.of(field.Type)
		}
	}
	if t == reflect.TypeFor[metav1.ObjectMeta]() {
		s.fields["labels"] = s.fields["labels"].with(validLabels)
		s.fields["annotations"] = s.fields["annotations"].with(validAnnotations)
	}
}

// decodesAs checks a value of a type that decodes itself. The decoder's own error would quote the value.
func decodesAs(t reflect.Type) rule {
	cause := "is not valid here"
	switch t {
	case reflect.TypeFor[resource.Quantity]():
		cause = "must be a quantity, such as 250m or 64Mi"
	case reflect.TypeFor[metav1.Duration]():
		cause = "must be a duration, such as 90s or 1h30m"
	case reflect.TypeFor[metav1.Time](), reflect.TypeFor[metav1.MicroTime]():
		cause = "must be a time in RFC 3339 form"
	case reflect.TypeFor[intstr.IntOrString]():
		cause = "is too large for a 32-bit integer; quote it"
	}
	return func(value any, at path, v visitor) {
		data, err := json.Marshal(value)
		if err != nil || json.Unmarshal(data, reflect.New(t).Interface()) != nil {
			v.invalid(at, cause)
		}
	}
}

// oneOf allows the empty string too, which Go types do not tell from an absent field.
func oneOf(values []string) rule {
	return func(value any, at path, v visitor) {
		for _, allowed := range values {
			if value == allowed || value == "" {
				return
			}
		}
		v.invalid(at, "must be one of "+strings.Join(values, ", "))
	}
}

func fitsInt32(value any, at path, v visitor) {
	if n, ok := value.(int64); ok && n != int64(int32(n)) {
		v.invalid(at, fmt.Sprintf("must be between %d and %d", math.MinInt32, math.MaxInt32))
	}
}

func isBase64(value any, at path, v visitor) {
	if _, err := base64.StdEncoding.DecodeString(value.(string)); err != nil {
		v.invalid(at, "must be base64")
	}
}
