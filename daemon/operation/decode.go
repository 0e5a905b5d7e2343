package operation

import (
	"bytes"
	"encoding/json/v2"
	"errors"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// TextSource returns the text that a request's path or query has for a field.
type TextSource func(wire.Field) (text string, found bool)

// Decode returns a pointer to the operation's params, read from a JSON body
// and then from source, which may be nil.
func Decode(op *wire.Operation, body []byte, source TextSource) (any, error) {
	params := reflect.New(op.Params)
	if err := Unmarshal(body, params.Interface()); err != nil {
		return nil, applyFieldCode(op, err)
	}
	for _, field := range op.Fields() {
		value := params.Elem().FieldByIndex(field.Index)
		if source != nil && field.In != wire.InBody {
			if text, found := source(field); found && setFromText(value, text) != nil {
				return nil, applyFieldCode(op, newTypeError(field.Name, field.Type))
			}
		}
		if field.Required && value.IsZero() {
			return nil, applyFieldCode(op, NewMissingFieldError(field.Name))
		}
	}
	return params.Interface(), nil
}

// Unmarshal decodes a client's JSON, with an error that names the invalid
// field. An empty body is an empty object.
func Unmarshal(body []byte, into any) error {
	if len(bytes.TrimSpace(body)) == 0 {
		return nil
	}
	if err := jsonrpc.CheckLimits(body); err != nil {
		return err
	}
	err := wire.Unmarshal(body, into)
	if mismatch, ok := errors.AsType[*json.SemanticError](err); ok {
		return newTypeError(strings.ReplaceAll(strings.TrimPrefix(string(mismatch.JSONPointer), "/"), "/", "."), mismatch.GoType)
	}
	if err != nil {
		return wire.Errorf(wire.CodeInvalidJSON, "invalid JSON: %v", err)
	}
	return nil
}

// NewMissingFieldError returns the error for a required field that has no value.
func NewMissingFieldError(field string) error {
	return wire.Errorf(wire.CodeInvalidParams, "%s is required", field).With("field", field)
}

// applyFieldCode gives an error the code that its field names in a `code` tag.
func applyFieldCode(op *wire.Operation, err error) error {
	apiErr := wire.AsError(err)
	for _, field := range op.Fields() {
		if code := op.Params.FieldByIndex(field.Index).Tag.Get("code"); code != "" && apiErr.Details["field"] == field.Name {
			apiErr.Code = code
		}
	}
	switch apiErr.Code { // Match the form in which the operations report these codes.
	case wire.CodeParseError:
		return apiErr.AsFileError()
	case wire.CodeInvalidConfig:
		apiErr.Status = http.StatusUnprocessableEntity
	}
	return apiErr
}

func newTypeError(field string, expected reflect.Type) *wire.Error {
	if field == "" {
		return wire.Errorf(wire.CodeInvalidParams, "the parameters must be a JSON object")
	}
	return wire.Errorf(wire.CodeInvalidParams, "%.200s must be %s", field, describeType(expected)).With("field", field)
}

func describeType(t reflect.Type) string {
	if t == nil {
		return "of another type"
	}
	switch t.Kind() {
	case reflect.Pointer:
		return describeType(t.Elem())
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Struct, reflect.Map:
		return "an object"
	default:
		return "an integer in range"
	}
}

func setFromText(value reflect.Value, text string) error {
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		return setFromText(value.Elem(), text)
	case reflect.String:
		value.SetString(text)
		return nil
	case reflect.Bool:
		flag, err := strconv.ParseBool(text)
		value.SetBool(flag)
		return err
	default:
		return wire.Unmarshal([]byte(text), value.Addr().Interface())
	}
}
