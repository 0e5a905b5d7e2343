package wire_test

import (
	"reflect"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

func TestOperationNamesAreUniqueAndPathSegmentsHaveFields(t *testing.T) {
	seen := map[string]bool{}
	for _, op := range wire.Operations() {
		for _, name := range []string{"name " + op.Name, "method " + op.Method, "route " + op.Route} {
			if seen[name] {
				t.Errorf("two operations have the %s", name)
			}
			seen[name] = true
		}
		inPath := 0
		for _, field := range op.Fields() {
			if field.In == wire.InPath {
				inPath++
			}
		}
		if expected := strings.Count(op.Route, "{"); inPath != expected {
			t.Errorf("%s has %d fields for the %d of %s", op.Name, inPath, expected, op.Route)
		}
	}
}

func TestEventEnvelopeRoundTrip(t *testing.T) {
	for expected, event := range map[string]wire.Event{
		`{"v":1,"type":"replay_complete","data":{}}`: {Type: wire.EventReplayComplete, Data: []byte(`{}`)},
		`{"id":7,"v":1,"type":"session_update","promptId":"p","originatorClientId":"c","data":{"n":1e400,"s":"\ud83d"},"_meta":{"serverTimestamp":9}}`: {
			ID: 7, Type: wire.EventSessionUpdate, Time: 9, PromptID: "p", Originator: "c", Data: []byte(`{"n":1e400,"s":"\ud83d"}`),
		},
	} {
		var back wire.Event
		encoded := wire.MustMarshal(event)
		if err := wire.Unmarshal(encoded, &back); err != nil || string(encoded) != expected || !reflect.DeepEqual(back, event) {
			t.Errorf("envelope = %s, expected %s; read back as %+v, %v", encoded, expected, back, err)
		}
	}
}

func TestAnErrorIsTheSameOverRESTAndJSONRPC(t *testing.T) {
	sent := wire.Errorf(wire.CodeSessionNotFound, "gone").With("sessionId", "s")
	overREST := &wire.Error{Status: sent.Status}
	if err := wire.Unmarshal(wire.MustMarshal(sent), overREST); err != nil {
		t.Fatal(err)
	}
	for _, actual := range []*wire.Error{overREST, wire.FromRPC(sent.RPC())} {
		if actual.Status != sent.Status || actual.Code != sent.Code || actual.Message != sent.Message || actual.Details["sessionId"] != "s" {
			t.Errorf("error = %+v, expected %+v", actual, sent)
		}
	}
	if code := sent.RPC().Code; code != wire.RPCResourceNotFound {
		t.Errorf("JSON-RPC code = %d", code)
	}
}

func TestEveryOperationDeclaresRoleAndIdempotency(t *testing.T) {
	for _, op := range wire.Operations() {
		if op.Role != wire.RoleViewer && op.Role != wire.RoleDeveloper {
			t.Errorf("%s has role %q, expected viewer or developer", op.Name, op.Role)
		}
		if op.Idempotency == 0 {
			t.Errorf("%s does not declare its idempotency", op.Name)
		}
		hasKey := op.Params.Implements(reflect.TypeFor[wire.KeyedParams]())
		if expected := op.Idempotency == wire.IdempotentWithKey; hasKey != expected {
			t.Errorf("params of %s implement KeyedParams = %v, expected %v", op.Name, hasKey, expected)
		}
	}
}
