package connector

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"mime"
	"net/http"
	"os"
	"path/filepath"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/connector/pathmap"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// maxAttachmentBytes bounds a local file that is embedded in a prompt.
const maxAttachmentBytes = 16 << 20

// attachment is a regular local file that a prompt links to.
type attachment struct {
	// uri is the link in the translated prompt.
	uri       string
	localPath string
	// remotePath is empty if the file is outside the editor's working directory.
	remotePath string
}

// translateLinks returns the params of a prompt with the workspace's URIs, and the local files that they link to.
func translateLinks(params jsontext.Value, paths pathmap.Map) (jsontext.Value, []attachment) {
	if !bytes.Contains(params, []byte(`"uri"`)) {
		return params, nil
	}
	var attachments []attachment
	seenURIs := map[string]bool{"": true}
	jsonedit.Edit(params, func(block jsontext.Value) jsontext.Value {
		if uri := getLinkURI(block); !seenURIs[uri] {
			seenURIs[uri] = true
			if file, ok := findAttachment(uri, paths); ok {
				attachments = append(attachments, file)
			}
		}
		return block
	}, "prompt", jsonedit.Each)
	return paths.PromptToRemote(params), attachments
}

func findAttachment(uri string, paths pathmap.Map) (attachment, bool) {
	localPath, _ := paths.LocalFile(uri)
	if info, err := os.Stat(localPath); err != nil || !info.Mode().IsRegular() {
		return attachment{}, false
	}
	file := attachment{uri: uri, localPath: localPath}
	if remotePath, inside := paths.ToRemote(localPath); inside {
		file.remotePath = remotePath
		file.uri, _ = paths.URIToRemote(uri)
	}
	return file, true
}

func getLinkURI(block jsontext.Value) string {
	if jsonedit.String(block, "type") != "resource_link" {
		return ""
	}
	return jsonedit.String(block, "uri")
}

// embedInPrompt replaces the links to the file in params with its content. Text
// becomes a text block unless the agent supportsResources.
func (a attachment) embedInPrompt(params jsontext.Value, supportsResources bool) (jsontext.Value, error) {
	if info, err := os.Stat(a.localPath); err == nil && info.Size() > maxAttachmentBytes {
		return nil, fmt.Errorf("%s has %d bytes, which exceeds the limit of %d", a.localPath, info.Size(), maxAttachmentBytes)
	}
	content, err := os.ReadFile(a.localPath)
	if err != nil {
		return nil, err
	}
	resource := struct {
		URI      string  `json:"uri"`
		MimeType string  `json:"mimeType,omitzero"`
		Text     *string `json:"text,omitzero"`
		Blob     []byte  `json:"blob,omitzero"`
	}{URI: a.uri}
	if utf8.Valid(content) && !bytes.Contains(content, []byte{0}) {
		resource.Text = new(string(content))
	} else {
		resource.Blob, resource.MimeType = content, cmp.Or(mime.TypeByExtension(filepath.Ext(a.localPath)), http.DetectContentType(content))
	}
	embedded := jsonedit.Set(jsontext.Value(`{"type":"resource"}`), wire.MustMarshal(resource), "resource")
	if resource.Text != nil && !supportsResources {
		embedded = wire.TextBlock(a.uri + ":\n" + *resource.Text)
	}
	return jsonedit.Edit(params, func(block jsontext.Value) jsontext.Value {
		if getLinkURI(block) == a.uri {
			return embedded
		}
		return block
	}, "prompt", jsonedit.Each), nil
}
