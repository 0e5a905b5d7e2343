package jsonrpc

import (
	"bytes"
	"encoding/json/jsontext"
	"errors"
	"io"
	"slices"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Frame is the envelope of a JSON-RPC message. Its values point into the
// scanned bytes, and are nil where the message lacks the member.
type Frame struct {
	ID     jsontext.Value
	Method string
	Params jsontext.Value
	Result jsontext.Value
	Error  jsontext.Value

	// SessionID is params.sessionId, and UpdateKind params.update.sessionUpdate.
	SessionID  string
	UpdateKind string

	sessionIDStart, sessionIDEnd int // Within Params.
}

// IsResponse reports whether the frame answers a request.
func (f *Frame) IsResponse() bool { return f.Method == "" }

// ParamsFor returns Params with sessionID substituted for SessionID.
func (f *Frame) ParamsFor(sessionID string) jsontext.Value {
	if f.SessionID == "" || f.SessionID == sessionID {
		return f.Params
	}
	return slices.Concat(f.Params[:f.sessionIDStart], wire.AppendString(nil, sessionID), f.Params[f.sessionIDEnd:])
}

// Clone returns a frame that does not depend on the scanned bytes.
func (f *Frame) Clone() *Frame {
	clone := *f
	clone.ID, clone.Params, clone.Result, clone.Error = f.ID.Clone(), f.Params.Clone(), f.Result.Clone(), f.Error.Clone()
	return &clone
}

// Scanner reads envelopes in one pass that also checks the whole message's
// syntax. It allocates nothing while methods, sessions and kinds repeat. The
// zero value is ready for use by one goroutine.
type Scanner struct {
	data    []byte
	input   bytes.Buffer
	decoder jsontext.Decoder
	frame   Frame

	lastMethod, lastSessionID, lastKind string
}

var errNotJSONRPC = wire.Errorf(wire.CodeInvalidRequest,
	`not a JSON-RPC 2.0 message: expected an object with "jsonrpc":"2.0" and a method, or an id with a result or an error`)

// Scan returns the envelope of a message, valid until the next call. Its values
// are valid UTF-8 on one line, as SSE and WebSocket need.
func (s *Scanner) Scan(message []byte) (*Frame, error) {
	s.data, s.frame = Normalize(message), Frame{}
	s.input = *bytes.NewBuffer(s.data)
	s.decoder.Reset(&s.input, wire.JSONOptions)

	err := s.scanEnvelope()
	if _, known := errors.AsType[*wire.Error](err); err != nil && !known {
		err = wire.Errorf(wire.CodeInvalidJSON, "invalid JSON: %v", err)
	}
	return &s.frame, err
}

// Normalize returns data as valid UTF-8 on one line. It does not copy data that already is.
func Normalize(data []byte) []byte {
	if !utf8.Valid(data) {
		data = bytes.ToValidUTF8(data, []byte("\uFFFD"))
	}
	if bytes.IndexByte(data, '\n') >= 0 || bytes.IndexByte(data, '\r') >= 0 {
		if compact := jsontext.Value(data).Clone(); compact.Compact(wire.JSONOptions) == nil {
			return compact
		}
	}
	return data
}

func (s *Scanner) scanEnvelope() error {
	if s.decoder.PeekKind() == '[' {
		return wire.Errorf(wire.CodeBatchNotSupported, "JSON-RPC batches are not supported: send one message at a time")
	}
	var version jsontext.Value
	f := &s.frame
	_, err := s.scanObject(func(name []byte) (err error) {
		switch string(name) {
		case "jsonrpc":
			version, err = s.decoder.ReadValue()
		case "id":
			f.ID, err = s.decoder.ReadValue()
		case "method":
			f.Method, err = s.readString(&s.lastMethod)
		case "params":
			err = s.scanParams()
		case "result":
			f.Result, err = s.decoder.ReadValue()
		case "error":
			f.Error, err = s.decoder.ReadValue()
		default:
			err = s.decoder.SkipValue()
		}
		return err
	})
	if err != nil {
		return err
	}
	if len(bytes.TrimLeft(s.data[s.decoder.InputOffset():], " \t")) != 0 {
		return errors.New("trailing data after the message")
	}
	if kind := f.ID.Kind(); f.ID != nil && kind != '"' && kind != '0' && kind != 'n' {
		f.ID = nil
		return errNotJSONRPC
	}
	if string(version) != `"2.0"` || f.Method == "" && (f.ID == nil || f.Result == nil && f.Error == nil) {
		return errNotJSONRPC
	}
	return nil
}

func (s *Scanner) scanParams() error {
	f := &s.frame
	f.SessionID, f.UpdateKind = "", ""
	var idStart, idEnd int
	start, err := s.scanObject(func(name []byte) (err error) {
		switch string(name) {
		case "sessionId":
			idStart = int(s.decoder.InputOffset())
			f.SessionID, err = s.readString(&s.lastSessionID)
			idEnd = int(s.decoder.InputOffset())
		case "update":
			_, err = s.scanObject(s.scanUpdateMember)
		default:
			err = s.decoder.SkipValue()
		}
		return err
	})
	if err != nil {
		return err
	}
	f.Params = s.data[start:s.decoder.InputOffset()]
	if f.SessionID != "" {
		f.sessionIDStart, f.sessionIDEnd = idStart+bytes.IndexByte(s.data[idStart:], '"')-start, idEnd-start
	}
	return nil
}

func (s *Scanner) scanUpdateMember(name []byte) (err error) {
	if string(name) == "sessionUpdate" {
		s.frame.UpdateKind, err = s.readString(&s.lastKind)
	} else {
		_, err = s.decoder.ReadValue() // Faster than SkipValue, which goes token by token.
	}
	return err
}

// scanObject reads the next value and returns where it starts. If it is an
// object, member must read the value of each name.
func (s *Scanner) scanObject(member func(name []byte) error) (start int, err error) {
	if s.decoder.PeekKind() != '{' {
		value, err := s.decoder.ReadValue()
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return int(s.decoder.InputOffset()) - len(value), err
	}
	if _, err := s.decoder.ReadToken(); err != nil {
		return 0, err
	}
	start = int(s.decoder.InputOffset()) - 1
	for s.decoder.PeekKind() != '}' {
		name, err := s.decoder.ReadValue()
		if err != nil {
			return 0, err
		}
		if err := member(unquoteString(name)); err != nil {
			return 0, err
		}
	}
	_, err = s.decoder.ReadToken()
	return start, err
}

// readString returns the next value if it is a string, reusing last if equal.
func (s *Scanner) readString(last *string) (string, error) {
	value, err := s.decoder.ReadValue()
	if err != nil || value.Kind() != '"' {
		return "", err
	}
	if text := unquoteString(value); string(text) != *last {
		*last = string(text)
	}
	return *last, nil
}

func unquoteString(quoted jsontext.Value) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	text, _ := jsontext.AppendUnquote(nil, quoted) // The error only reports an unpaired surrogate.
	return text
}

// Reset releases the reference to the last message.
func (s *Scanner) Reset() {
	s.data, s.frame, s.input = nil, Frame{}, bytes.Buffer{}
	s.decoder.Reset(&s.input)
}
