package workspace

import (
	"context"
	"encoding/json/jsontext"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/files"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/text"
)

// maxAgentReadBytes keeps a result within the frame size limit, even if each byte needs an escape.
const maxAgentReadBytes = 8 << 20

// fsRequest is the params of fs/read_text_file and of fs/write_text_file.
type fsRequest struct {
	Path    string  `json:"path"`
	Line    int     `json:"line"`
	Limit   int     `json:"limit"`
	Content *string `json:"content"`
	Meta    fsMeta  `json:"_meta"`
}

// fsMeta carries a file's format: in the result of a read, and in the params of a write.
type fsMeta struct {
	BOM               *bool  `json:"bom,omitzero"`
	Encoding          string `json:"encoding,omitzero"`
	LineEnding        string `json:"lineEnding,omitzero"`
	OriginalLineCount *int   `json:"originalLineCount,omitzero"`
}

type fsContent struct {
	Content string `json:"content"`
	Meta    fsMeta `json:"_meta"`
}

// HandleFS answers the agent's fs/read_text_file and fs/write_text_file, for
// files in the workspace, the agent's home and the temporary directory.
func (w *Workspace) HandleFS(ctx context.Context, method string, params jsontext.Value) (any, error) {
	var request fsRequest
	if err := wire.Unmarshal(params, &request); err != nil {
		return nil, wire.Errorf(wire.CodeInvalidParams, "%s: %v", method, err)
	}
	switch {
	case method != "fs/read_text_file" && method != "fs/write_text_file":
		return nil, wire.Errorf(wire.CodeMethodNotFound, "unknown method %s", method)
	case request.Path == "":
		return nil, wire.Errorf(wire.CodeInvalidParams, "path is required")
	case method == "fs/read_text_file":
		return w.readForAgent(ctx, &request)
	case request.Content == nil:
		return nil, wire.Errorf(wire.CodeInvalidParams, "content is required")
	}
	return wire.None{}, w.writeForAgent(&request)
}

func (w *Workspace) readForAgent(ctx context.Context, request *fsRequest) (*fsContent, error) {
	window := text.Window{Skip: max(0, request.Line-1), Limit: max(0, request.Limit), MaxBytes: maxAgentReadBytes}
	file, err := w.findTree(request.Path).ReadWindow(ctx, request.Path, window)
	if wire.HasCode(err, wire.CodeBinaryFile) {
		return nil, newLocalReadError("%s is not Unicode text", request.Path)
	} else if err != nil {
		return nil, err
	}
	// An agent would write truncated content back. A page that MaxBytes truncated has no cursor.
	if file.HasMore && file.NextCursor == nil {
		return nil, newLocalReadError("a read of %s would be over %d bytes: set a lower limit", request.Path, maxAgentReadBytes)
	}
	return &fsContent{Content: file.Content, Meta: fsMeta{
		BOM: &file.BOM, Encoding: file.Encoding, LineEnding: file.LineEnding, OriginalLineCount: file.OriginalLineCount,
	}}, nil
}

// newLocalReadError rejects a read with the code that makes the agent read the
// file from the disk itself and detect its encoding.
func newLocalReadError(format string, args ...any) error {
	return wire.Errorf(wire.CodePathOutside, format, args...)
}

func (w *Workspace) writeForAgent(request *fsRequest) error {
	return w.findTree(request.Path).Update(request.Path, func(old *files.File) ([]byte, error) {
		meta := request.Meta
		format := text.Format{Encoding: meta.Encoding, BOM: meta.BOM != nil && *meta.BOM}
		if meta.BOM == nil && meta.Encoding == "" { // An agent that sends no _meta does not know that the read removed a BOM.
			if _, stored, err := old.ReadText(maxAgentReadBytes); err == nil {
				format = stored
			}
		}
		format.CRLF = meta.LineEnding == wire.LineEndingCRLF
		return format.Encode(*request.Content)
	})
}
