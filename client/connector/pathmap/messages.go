package pathmap

import (
	"bytes"
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// These methods change only the ACP members that hold a path or a URI. Prose, file contents and a
// tool's raw input and output are unchanged.

// PromptToRemote translates the params of session/prompt.
func (m Map) PromptToRemote(params jsontext.Value) jsontext.Value {
	return jsonedit.Edit(params, newContentBlockTranslator(m.URIToRemote), "prompt", jsonedit.Each)
}

// UpdateToLocal translates the params of session/update.
func (m Map) UpdateToLocal(params jsontext.Value) jsontext.Value {
	if !bytes.Contains(params, []byte(`"path"`)) && !bytes.Contains(params, []byte(`"uri"`)) {
		return params // Most updates are chunks of text.
	}
	params = jsonedit.Edit(params, newContentBlockTranslator(m.URIToLocal), "update", "content")
	return jsonedit.Edit(params, m.translateToolCall, "update")
}

// PermissionToLocal translates the params of session/request_permission.
func (m Map) PermissionToLocal(params jsontext.Value) jsontext.Value {
	return jsonedit.Edit(params, m.translateToolCall, "toolCall")
}

// SessionsToLocal translates the result of session/list.
func (m Map) SessionsToLocal(result jsontext.Value) jsontext.Value {
	return jsonedit.Edit(result, jsonedit.Strings(m.ToLocal), "sessions", jsonedit.Each, "cwd")
}

func (m Map) translateToolCall(call jsontext.Value) jsontext.Value {
	path := jsonedit.Strings(m.ToLocal)
	call = jsonedit.Edit(call, path, "locations", jsonedit.Each, "path")
	call = jsonedit.Edit(call, path, "content", jsonedit.Each, "path") // The path of a diff.
	return jsonedit.Edit(call, newContentBlockTranslator(m.URIToLocal), "content", jsonedit.Each, "content")
}

func newContentBlockTranslator(convert func(string) (string, bool)) jsonedit.Change {
	uri := jsonedit.Strings(convert)
	return func(block jsontext.Value) jsontext.Value {
		return jsonedit.Edit(jsonedit.Edit(block, uri, "uri"), uri, "resource", "uri")
	}
}
