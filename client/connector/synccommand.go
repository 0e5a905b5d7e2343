package connector

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync/syncclient"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

const (
	syncCommandSyntax = "local [FILE] | workspace [FILE] | reset | accept-rules"
	syncCommand       = `{"name":"sync","description":"Sync your checkout with the workspace, or resolve a conflict","input":{"hint":"` + syncCommandSyntax + `"}}`
)

var endTurnResponse = response{result: jsontext.Value(`{"stopReason":"end_turn"}`)}

// addSyncCommand adds /sync to a list of commands, because some editors reject a command that is not listed.
func addSyncCommand(commands jsontext.Value) jsontext.Value {
	var list []jsontext.Value
	if wire.Unmarshal(commands, &list) != nil {
		return commands
	}
	list = slices.DeleteFunc(list, func(command jsontext.Value) bool { return jsonedit.String(command, "name") == "sync" })
	return wire.MustMarshal(append(list, jsontext.Value(syncCommand)))
}

// parseSyncCommand returns the operation of a prompt that starts with /sync.
func parseSyncCommand(params jsontext.Value) (_ syncOperation, isCommand bool) {
	var blocks []jsontext.Value
	if !bytes.Contains(params, []byte("/sync")) || wire.Unmarshal(jsonedit.Get(params, "prompt"), &blocks) != nil || len(blocks) == 0 {
		return nil, false
	}
	name, arguments, _ := strings.Cut(strings.TrimSpace(jsonedit.String(blocks[0], "text")), " ")
	if name != "/sync" {
		return nil, false
	}
	action, filePath, _ := strings.Cut(strings.TrimSpace(arguments), " ")
	switch side := syncclient.Side(action); {
	case len(blocks) > 1: // The editor has made a file's name a link, and the command would apply to all files.
	case side == syncclient.Local || side == syncclient.Workspace:
		return func(c *syncclient.Client, ctx context.Context) (syncclient.Report, error) {
			return c.ResolveConflicts(ctx, side, strings.TrimSpace(filePath))
		}, true
	case filePath != "":
	case action == "":
		return (*syncclient.Client).Sync, true
	case action == "reset":
		return (*syncclient.Client).ResetState, true
	case action == "accept-rules":
		return (*syncclient.Client).AcceptRules, true
	}
	return func(*syncclient.Client, context.Context) (syncclient.Report, error) {
		return syncclient.Report{}, fmt.Errorf("the syntax is /sync [%s], as plain text", syncCommandSyntax)
	}, true
}
