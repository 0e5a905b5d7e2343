// Package jsonedit reads and changes parts of a JSON value, and leaves every other
// byte as it was: order, spacing, escapes and big numbers. A value that is not
// of the kind that a function expects is returned unchanged.
package jsonedit

import (
	"bytes"
	"encoding/json/jsontext"
	"iter"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Change returns a value's replacement, or nil to remove it.
type Change func(jsontext.Value) jsontext.Value

// Each stands, in a path, for each item of an array.
const Each = "[]"

// element is an object member or an array item. Its span starts at the end of the previous element, and includes the comma.
type element struct {
	name                   string
	start, valueStart, end int
}

func listElements(container jsontext.Value, kind jsontext.Kind) iter.Seq[element] {
	return func(yield func(element) bool) {
		if container.Kind() != kind {
			return
		}
		dec := jsontext.NewDecoder(bytes.NewBuffer(container), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
		for _, err := dec.ReadToken(); err == nil && dec.PeekKind() != '}' && dec.PeekKind() != ']'; {
			next := element{name: Each, start: int(dec.InputOffset())}
			if kind == '{' {
				name, err := dec.ReadToken()
				if err != nil {
					return
				}
				next.name = name.String()
			}
			value, err := dec.ReadValue()
			next.end = int(dec.InputOffset())
			if next.valueStart = next.end - len(value); err != nil || !yield(next) {
				return
			}
		}
	}
}

func getContainerKind(name string) jsontext.Kind {
	if name == Each {
		return '['
	}
	return '{'
}

// Get returns the value at a path, or nil.
func Get(value jsontext.Value, path ...string) jsontext.Value {
	for _, name := range path {
		var found jsontext.Value
		for part := range listElements(value, getContainerKind(name)) {
			if part.name == name {
				found = value[part.valueStart:part.end] // Of duplicates, the last counts, as in JavaScript.
			}
		}
		value = found
	}
	return value
}

// String returns the string at a path, or "".
func String(value jsontext.Value, path ...string) string {
	var text string
	_ = wire.Unmarshal(Get(value, path...), &text)
	return text
}

// Edit applies change to each value at a path. An object that a removal leaves
// empty is removed too, unless it is the outermost.
func Edit(value jsontext.Value, change Change, path ...string) jsontext.Value {
	if len(path) == 0 {
		return change(value)
	}
	edited, _ := editPath(value, change, path)
	return edited
}

func editPath(value jsontext.Value, change Change, path []string) (edited jsontext.Value, emptied bool) {
	kept, end := 0, 0
	for part := range listElements(value, getContainerKind(path[0])) {
		if end == 0 {
			edited = append(make([]byte, 0, len(value)), value[:part.start]...)
		}
		end = part.end
		prefix, inner := value[part.start:part.valueStart], value[part.valueStart:part.end:part.end]
		switch {
		case part.name != path[0]:
		case len(path) == 1:
			inner = change(inner)
		default:
			if inner, emptied = editPath(inner, change, path[1:]); emptied {
				inner = nil
			}
		}
		if inner == nil {
			continue
		}
		if after, comma := bytes.CutPrefix(bytes.TrimLeft(prefix, " \t\r\n"), []byte(",")); comma && kept == 0 {
			prefix = after
		}
		edited = append(append(edited, prefix...), inner...)
		kept++
	}
	if end == 0 {
		return value, false
	}
	return append(edited, value[end:]...), kept == 0 && path[0] != Each
}

// Delete removes the values at a path.
func Delete(value jsontext.Value, path ...string) jsontext.Value {
	return Edit(value, func(jsontext.Value) jsontext.Value { return nil }, path...)
}

// Set puts member at a path of names, creating intermediate objects. Nil and null count as empty objects.
func Set(object, member jsontext.Value, path ...string) jsontext.Value {
	if len(path) == 0 {
		return member
	}
	if object == nil || object.Kind() == 'n' {
		object = jsontext.Value("{}")
	}
	if object.Kind() != '{' {
		return object
	}
	if Get(object, path[0]) != nil {
		return Edit(object, func(old jsontext.Value) jsontext.Value { return Set(old, member, path[1:]...) }, path[0])
	}
	head := bytes.TrimRight(object[:bytes.LastIndexByte(object, '}')], " \t\r\n")
	separator := []byte(",")
	if head[len(head)-1] == '{' {
		separator = nil
	}
	return slices.Concat(head, wire.AppendString(separator, path[0]), []byte(":"), Set(nil, member, path[1:]...), []byte("}"))
}

// Strings returns the change that passes strings through convert.
func Strings(convert func(string) (string, bool)) Change {
	return func(value jsontext.Value) jsontext.Value {
		if value.Kind() == '"' {
			if converted, ok := convert(String(value)); ok {
				return wire.AppendString(nil, converted)
			}
		}
		return value
	}
}
