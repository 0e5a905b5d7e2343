package wire

import (
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"maps"
	"net/http"
)

// Error is a rejection or a failure, the same on every transport.
type Error struct {
	// Status is the HTTP status.
	Status int
	// Code identifies the cause, for programs.
	Code string
	// Message describes the cause, for users.
	Message string
	// Details are further members of the error's body.
	Details map[string]any
	// RPCCode, if not zero, replaces the JSON-RPC code that Status implies.
	RPCCode int
}

// JSON-RPC's and ACP's error codes.
const (
	RPCParseError       = -32700
	RPCInvalidRequest   = -32600
	RPCMethodNotFound   = -32601
	RPCInvalidParams    = -32602
	RPCInternalError    = -32603
	RPCAuthRequired     = -32000
	RPCResourceNotFound = -32002
	RPCRequestCancelled = -32800
)

// Errorf returns an error with a formatted message and the HTTP status of code.
func Errorf(code, format string, args ...any) *Error {
	return &Error{Status: getHTTPStatus(code), Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Message }

// Is reports whether target is an *Error with the same code.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == e.Code
}

// With returns a copy of e with one more detail.
func (e *Error) With(name string, value any) *Error {
	next := *e
	next.Details = map[string]any{name: value}
	maps.Copy(next.Details, e.Details)
	return &next
}

// WithStatus returns a copy of e with another HTTP status than that of its code.
// It is for transports, which know the cause in HTTP's terms.
func (e *Error) WithStatus(status int) *Error {
	next := *e
	next.Status = status
	return &next
}

// WithRPCCode returns a copy of e that is classified by rpcCode instead of by
// its code, as an error response of the agent is.
func (e *Error) WithRPCCode(rpcCode int) *Error {
	next := e.WithStatus(getHTTPStatusForRPC(rpcCode))
	next.RPCCode = rpcCode
	return next
}

// AsError returns the *Error in err's chain, or a new *Error with err's message.
func AsError(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	if errors.Is(err, context.Canceled) {
		return Errorf(CodeRequestCancelled, "the request was cancelled")
	}
	return Errorf(CodeInternal, "%v", err)
}

// HasCode reports whether err's chain holds an *Error with this code.
func HasCode(err error, code string) bool { return errors.Is(err, &Error{Code: code}) }

// MarshalJSON returns the body of a REST error.
func (e *Error) MarshalJSON() ([]byte, error) {
	return Marshal(e.mergeDetails(map[string]any{"error": e.Message, "code": e.Code}))
}

// UnmarshalJSON reads the body of a REST error, and leaves Status as it is.
func (e *Error) UnmarshalJSON(body []byte) error {
	if err := Unmarshal(body, &e.Details); err != nil {
		return err
	}
	e.Message, e.Code = removeMember[string](e.Details, "error"), removeMember[string](e.Details, "code")
	return nil
}

// RPCError is the error member of a JSON-RPC response.
type RPCError struct {
	Code    int            `json:"code"`
	Message string         `json:"message"`
	Data    jsontext.Value `json:"data,omitzero"`
}

// RPC returns the error as JSON-RPC carries it, with the REST error in data.
func (e *Error) RPC() RPCError {
	data := e.mergeDetails(map[string]any{"httpStatus": e.Status, "code": e.Code, "errorKind": e.Code})
	return RPCError{Code: e.getRPCCode(), Message: e.Message, Data: MustMarshal(data)}
}

// FromRPC is the inverse of Error.RPC.
func FromRPC(in RPCError) *Error {
	e := &Error{Status: http.StatusInternalServerError, Message: in.Message, RPCCode: in.Code}
	if Unmarshal(in.Data, &e.Details) == nil {
		e.Code = removeMember[string](e.Details, "code")
		if status := removeMember[float64](e.Details, "httpStatus"); status != 0 {
			e.Status = int(status)
		}
	}
	return e
}

func (e *Error) getRPCCode() int {
	switch {
	case e.RPCCode != 0:
		return e.RPCCode
	case e.Code == CodeInvalidJSON:
		return RPCParseError
	case e.Code == CodeInvalidRequest, e.Code == CodeBatchNotSupported:
		return RPCInvalidRequest
	case e.Code == CodeMethodNotFound, e.Code == CodeNotSupported:
		return RPCMethodNotFound
	case e.Code == CodeRequestCancelled:
		return RPCRequestCancelled
	case e.Status == http.StatusNotFound:
		return RPCResourceNotFound
	case e.Status < http.StatusInternalServerError:
		return RPCInvalidParams
	}
	return RPCInternalError
}

func (e *Error) mergeDetails(fixed map[string]any) map[string]any {
	all := make(map[string]any, len(e.Details)+len(fixed))
	maps.Copy(all, e.Details)
	maps.Copy(all, fixed)
	return all
}

// removeMember removes a member of type T and returns it.
func removeMember[T any](members map[string]any, name string) T {
	value, ok := members[name].(T)
	if ok {
		delete(members, name)
	}
	return value
}
