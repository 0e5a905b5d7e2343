// Package noticetext renders a notice for a client that shows it among the agent's text.
package noticetext

import (
	"cmp"
	"fmt"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// markdownEscaper keeps a message, which may quote a model provider, an MCP server or a
// file's name, from becoming a link, an image or HTML in a client that renders Markdown.
var markdownEscaper = strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "<", `\<`, "[", `\[`, "__", `\_\_`, "\r\n", "\n> ", "\r", "\n> ", "\n", "\n> ")

var labels = map[wire.NoticeLevel]string{wire.NoticeWarning: "Warning", wire.NoticeError: "Error"}

// FormatMarkdown returns notice as a block quote.
func FormatMarkdown(notice wire.Notice) string {
	return fmt.Sprintf("\n\n> **%s:** %s\n\n", cmp.Or(labels[notice.Level], "Note"), markdownEscaper.Replace(notice.Message))
}
