package jsonrpc_test

import (
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

func TestNestingIsRejectedOnlyPastTheLimit(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for data, rejected := range map[string]bool{
		nested(wire.MaxNesting): false, nested(wire.MaxNesting + 1): true,
		`"` + nested(9999) + `"`: false, "[" + strings.Repeat("{},", 9999) + "1]": false,
	} {
		if err := jsonrpc.CheckLimits([]byte(data)); wire.HasCode(err, wire.CodeNestingTooDeep) != rejected {
			t.Errorf("CheckLimits(%.20s... of %d bytes) = %v", data, len(data), err)
		}
	}
}
