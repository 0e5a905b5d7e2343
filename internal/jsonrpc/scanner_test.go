package jsonrpc_test

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

const chunk = `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"0b0e7a52-6f0e-4d53-9d0c-5a7c3c1f2e11",` +
	`"update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"Sixty bytes of text, as a model streams them to the editor.\n"}}}}`

func TestScanPreservesPayloadBytes(t *testing.T) {
	params := `{ "big": 123456789012345678901234567890, "half":"\ud83d", "\u0073essionId" : "a\u002db", "update":{"x":[{"sessionUpdate":"no"}],"sessionUpdate":"plan"} }`
	frame, err := new(jsonrpc.Scanner).Scan([]byte(`{"params":` + params + `,"extra":{"id":1},"method":"m","jsonrpc":"2.0"}`))
	if err != nil {
		t.Fatal(err)
	}
	if string(frame.Params) != params || frame.ID != nil || frame.Method != "m" || frame.SessionID != "a-b" || frame.UpdateKind != "plan" {
		t.Errorf("frame = %+v", frame)
	}
	if actual, expected := string(frame.ParamsFor("other")), strings.Replace(params, `"a\u002db"`, `"other"`, 1); actual != expected {
		t.Errorf("params for another session = %s, expected %s", actual, expected)
	}
}

func TestScanReturnsErrorCodeOfInvalidMessage(t *testing.T) {
	for message, code := range map[string]string{
		``:                                       wire.CodeInvalidJSON,
		`Loading...`:                             wire.CodeInvalidJSON,
		`{"jsonrpc":"2.0","method":"m"`:          wire.CodeInvalidJSON,
		`{"jsonrpc":"2.0","method":"m"} {}`:      wire.CodeInvalidJSON,
		`{"jsonrpc":"2.0","params":{"a":01}}`:    wire.CodeInvalidJSON,
		`[{"jsonrpc":"2.0","method":"m"}]`:       wire.CodeBatchNotSupported,
		`42`:                                     wire.CodeInvalidRequest,
		`{"method":"m"}`:                         wire.CodeInvalidRequest,
		`{"jsonrpc":"2.0","id":1}`:               wire.CodeInvalidRequest,
		`{"jsonrpc":"2.0","method":7}`:           wire.CodeInvalidRequest,
		`{"jsonrpc":"2.0","id":{},"method":"m"}`: wire.CodeInvalidRequest,
	} {
		if _, err := new(jsonrpc.Scanner).Scan([]byte(message)); !wire.HasCode(err, code) {
			t.Errorf("Scan(%s) = %v, expected %s", message, err, code)
		}
	}
}

func TestScanAllocatesNothingForARunOfChunks(t *testing.T) {
	var scanner jsonrpc.Scanner
	message := []byte(chunk)
	if allocations := testing.AllocsPerRun(100, func() { _, _ = scanner.Scan(message) }); allocations != 0 {
		t.Errorf("allocations for each chunk = %v", allocations)
	}
}

// FuzzScan compares the scanner with encoding/json, and checks that each payload is one line of valid JSON.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		chunk, `{"jsonrpc":"2.0","id":"x","result":null}`, "{\r\n\"jsonrpc\":\"2.0\",\"method\":\"\xff\",\"params\":[1]}",
		`{"jsonrpc":"2.0","method":"m","params":{"sessionId":"a"},"params":{"sessionId":1,"update":2}}`,
	} {
		f.Add([]byte(seed))
	}
	var scanner jsonrpc.Scanner
	f.Fuzz(func(t *testing.T, message []byte) {
		original := bytes.Clone(message)
		frame, err := scanner.Scan(message)
		if !bytes.Equal(message, original) {
			t.Fatal("Scan changed its input")
		}
		if err != nil {
			if wire.HasCode(err, wire.CodeInvalidJSON) && json.Valid(message) {
				t.Fatalf("valid JSON was rejected: %v", err)
			}
			return
		}
		if !json.Valid(message) {
			t.Fatal("invalid JSON was accepted")
		}
		for _, value := range [][]byte{frame.ID, frame.Params, frame.ParamsFor("other"), frame.Result, frame.Error} {
			if value != nil && (!json.Valid(value) || !utf8.Valid(value) || bytes.ContainsAny(value, "\r\n")) {
				t.Fatalf("%q is not one line of valid JSON", value)
			}
		}
		var renamed wire.SessionRef
		if frame.SessionID != "" && wire.Unmarshal(frame.ParamsFor("other"), &renamed) == nil && renamed.SessionID != "other" {
			t.Fatalf("the renamed params are for session %q", renamed.SessionID)
		}
	})
}

func BenchmarkScan(b *testing.B) {
	var scanner jsonrpc.Scanner
	message := []byte(chunk)
	b.SetBytes(int64(len(message)))
	for b.Loop() {
		if _, err := scanner.Scan(message); err != nil {
			b.Fatal(err)
		}
	}
}
