package acp

import (
	"reflect"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

func FuzzConnectionIDRoundTrip(f *testing.F) {
	f.Add(`{"clientCapabilities":{"terminal":true,"elicitation":{"form":{}}},"_meta":{"qwen":{"forward":true,"clientId":"a"}}}`)
	f.Add("eyJuIjoiMSIsInAiOiJxd2VuIiwiYyI6ImEifQ")
	f.Fuzz(func(t *testing.T, input string) {
		if params, ok := parseConnectionID(input); ok && dialects[params.Dialect] == nil {
			t.Fatalf("id %q has the unknown dialect %q", input, params.Dialect)
		}
		expected, err := negotiateParams(wire.WithCaller(t.Context(), wire.Caller{User: "alice"}), []byte(input))
		if err != nil {
			return
		}
		if actual, ok := parseConnectionID(expected.encodeConnectionID()); !ok || !reflect.DeepEqual(actual, expected) {
			t.Errorf("parsed params = %+v, %v, expected %+v", actual, ok, expected)
		}
	})
}
