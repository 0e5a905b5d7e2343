package openapi

import (
	"encoding/json/jsontext"
	"reflect"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// schemaRegistry holds the schema of each named struct.
type schemaRegistry map[string]object

// getSchema returns the schema of t. If nullable is true, a pointer may be null.
func (s schemaRegistry) getSchema(t reflect.Type, nullable bool) object {
	switch {
	case t == reflect.TypeFor[jsontext.Value](), t.Kind() == reflect.Interface:
		return object{"nullable": true}
	case t == reflect.TypeFor[wire.Event]():
		t = reflect.TypeFor[wire.Envelope]()
	case t == reflect.TypeFor[time.Time]():
		return object{"type": "string", "format": "date-time"}
	case t == reflect.TypeFor[[]byte]():
		return object{"type": "string", "format": "byte"}
	case strings.HasPrefix(t.Name(), "Clearable["):
		value, _ := t.FieldByName("Value")
		return s.getSchema(value.Type, true)
	}
	switch t.Kind() {
	case reflect.Pointer:
		schema := s.getSchema(t.Elem(), false)
		if nullable && schema["$ref"] != nil {
			return object{"allOf": []object{schema}, "nullable": true}
		} else if nullable {
			schema["nullable"] = true
		}
		return schema
	case reflect.String:
		return buildTypeSchema("string")
	case reflect.Bool:
		return buildTypeSchema("boolean")
	case reflect.Float32, reflect.Float64:
		return buildTypeSchema("number")
	case reflect.Slice:
		return object{"type": "array", "items": s.getSchema(t.Elem(), false)}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": s.getSchema(t.Elem(), false)}
	case reflect.Struct:
		return s.getStructSchema(t)
	default:
		return object{"type": "integer", "format": "int64"}
	}
}

func (s schemaRegistry) getStructSchema(t reflect.Type) object {
	name := t.Name()
	if _, known := s[name]; known {
		return buildReference(name)
	}
	if name != "" {
		s[name] = nil // Reserve the name, because a type may be recursive.
	}
	var all objectBuilder
	for _, field := range reflect.VisibleFields(t) {
		member, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if member == "" || member == "-" {
			continue
		}
		isAlwaysPresent := !strings.Contains(options, "omit")
		behindPointer := len(field.Index) > 1 && t.Field(field.Index[0]).Type.Kind() == reflect.Pointer
		all.addProperty(member, s.getSchema(field.Type, isAlwaysPresent), isAlwaysPresent && !behindPointer)
	}
	if name == "" {
		return all.buildSchema()
	}
	s[name] = all.buildSchema()
	return buildReference(name)
}

// objectBuilder builds the schema of an object. The schema allows additional properties, which
// later versions may add.
type objectBuilder struct {
	Properties object
	Required   []string
}

func (m *objectBuilder) addProperty(name string, schema object, required bool) {
	if m.Properties == nil {
		m.Properties = object{}
	}
	if m.Properties[name] = schema; required {
		m.Required = append(m.Required, name)
	}
}

func (m *objectBuilder) buildSchema() object {
	schema := object{"type": "object", "properties": m.Properties}
	if m.Required != nil {
		schema["required"] = m.Required
	}
	return schema
}

func buildTypeSchema(name string) object { return object{"type": name} }

func buildReference(name string) object { return object{"$ref": "#/components/schemas/" + name} }
