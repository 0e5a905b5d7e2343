package agent

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// parseError converts the error member of the agent's response.
func parseError(member jsontext.Value, adapter Adapter) *wire.Error {
	rpc := wire.RPCError{Code: wire.RPCInternalError, Message: "the agent sent a malformed error"}
	_ = wire.Unmarshal(member, &rpc) // A malformed member keeps the defaults.

	err := wire.Errorf(wire.CodeAgentError, "%s", rpc.Message).WithRPCCode(cmp.Or(rpc.Code, wire.RPCInternalError))
	if rpc.Code == wire.RPCMethodNotFound {
		err.Code = wire.CodeNotSupported
	}
	if rpc.Data == nil {
		return err
	}
	adapter.RefineError(err, rpc.Data)
	return err.With("data", rpc.Data.Clone())
}

// GetRPCCode returns the JSON-RPC code of an error response from the agent, or zero for any other err.
func GetRPCCode(err error) int {
	if wireError, ok := errors.AsType[*wire.Error](err); ok {
		return wireError.RPCCode
	}
	return 0
}

// NewMethodNotFoundError returns the error for a method that neither the daemon nor its peer implements.
func NewMethodNotFoundError(method string) error {
	return wire.Errorf(wire.CodeMethodNotFound, "unknown method %.100q", method)
}
