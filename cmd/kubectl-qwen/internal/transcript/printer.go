// Package transcript renders a session's events on a terminal, and prompts the
// user for the agent's permission requests and questions.
//
// All text from the workspace is escaped with package termescape.
package transcript

import (
	"cmp"
	"encoding/json/jsontext"
	"fmt"
	"io"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/termescape"
)

// Printer renders events as text. The response goes to Out and everything else to
// ErrOut, so that a script can capture only the response.
type Printer struct {
	Out, ErrOut io.Writer
	// ShowPrompts adds the user's prompts, and ShowThoughts the agent's reasoning.
	ShowPrompts, ShowThoughts bool

	// partialLineOut is the stream whose last line is unterminated, or nil.
	partialLineOut io.Writer
	lastChunkKind  string
	// tools is keyed by tool call id.
	tools       map[string]*toolState
	attribution attributionTracker
}

type toolState struct {
	title   string
	printed bool
}

type sessionUpdate struct {
	Kind       string         `json:"sessionUpdate"`
	Content    jsontext.Value `json:"content"`
	ToolCallID string         `json:"toolCallId"`
	Title      string         `json:"title"`
	Status     string         `json:"status"`
	Entries    []struct {
		Content string `json:"content"`
		Status  string `json:"status"`
	} `json:"entries"`
	Meta struct {
		// ParentToolCallID is set on the output of a subagent.
		ParentToolCallID string `json:"parentToolCallId"`
	} `json:"_meta"`
}

// decodeLeniently ignores errors, so that an event with an unknown shape is partly shown and does not end the command.
func decodeLeniently[T any](data jsontext.Value) (value T) {
	_ = wire.Unmarshal(data, &value)
	return value
}

// PrintEvent implements Display.
func (p *Printer) PrintEvent(event wire.Event) error {
	if user, action := p.attribution.describeEvent(event); user != "" && (p.ShowPrompts || event.Type != wire.EventTurnStarted) {
		return p.printStatusLine("user "+user, action)
	}
	switch event.Type {
	case wire.EventSessionUpdate:
		return p.printUpdate(decodeLeniently[struct {
			Update sessionUpdate `json:"update"`
		}](event.Data).Update)
	case wire.EventPermissionRequest:
		// For a tool call that needs permission, only the request has the final title.
		return p.printToolCall(decodeLeniently[sessionUpdate](decodeLeniently[wire.PermissionRequest](event.Data).ToolCall))
	case wire.EventNotice:
		notice := decodeLeniently[wire.Notice](event.Data)
		return p.printStatusLine(string(cmp.Or(notice.Level, wire.NoticeInfo)), notice.Message)
	case wire.EventTurnComplete:
		clear(p.tools)
		return p.EndLine()
	case wire.EventTurnError:
		clear(p.tools)
		if p.ShowPrompts {
			return p.printStatusLine("turn failed", decodeLeniently[wire.TurnEnd](event.Data).Message)
		}
		return p.EndLine()
	case wire.EventPendingPromptAdded:
		return p.printStatusLine("queued behind a running turn", decodeLeniently[wire.PendingPrompt](event.Data).Text)
	case wire.EventResyncRequired, wire.EventHistoryTruncated:
		return p.printStatusLine(string(wire.NoticeWarning), "Some output is missing here: it is not in the session's log.")
	}
	return nil
}

func (p *Printer) printUpdate(update sessionUpdate) error {
	switch update.Kind {
	case wire.UpdateAgentChunk:
		if update.Meta.ParentToolCallID == "" {
			return p.printChunk(p.Out, "", update)
		}
	case wire.UpdateThoughtChunk:
		if p.ShowThoughts {
			return p.printChunk(p.ErrOut, "[thinking] ", update)
		}
	case wire.UpdateUserChunk:
		if p.ShowPrompts {
			return p.printChunk(p.Out, "> ", update)
		}
	case wire.UpdateToolCall, "tool_call_update":
		return p.printToolCall(update)
	case "plan":
		for _, entry := range update.Entries {
			if err := p.printStatusLine("plan", entry.Content+" ("+entry.Status+")"); err != nil {
				return err
			}
		}
	}
	return nil
}

// printToolCall prints a call once it is in progress, because until then its title is a placeholder.
func (p *Printer) printToolCall(update sessionUpdate) error {
	if p.tools == nil {
		p.tools = map[string]*toolState{}
	}
	tool := cmp.Or(p.tools[update.ToolCallID], new(toolState))
	p.tools[update.ToolCallID] = tool
	tool.title = cmp.Or(update.Title, tool.title)
	switch {
	case update.Status == "failed":
		return p.printStatusLine("tool failed", tool.title)
	case tool.printed || update.Status != "in_progress" && update.Status != "completed":
		return nil
	}
	tool.printed = true
	return p.printStatusLine("tool", tool.title)
}

// printChunk writes prefix before the first of consecutive chunks of one kind. An empty chunk prints nothing.
func (p *Printer) printChunk(out io.Writer, prefix string, update sessionUpdate) error {
	text := termescape.EscapeText(decodeLeniently[wire.ContentBlock](update.Content).Text)
	if text == "" {
		return nil
	}
	if p.lastChunkKind != update.Kind {
		if err := p.EndLine(); err != nil {
			return err
		}
		text = prefix + text
	}
	p.partialLineOut, p.lastChunkKind = out, update.Kind
	if strings.HasSuffix(text, "\n") {
		p.partialLineOut = nil
	}
	_, err := io.WriteString(out, text)
	return err
}

func (p *Printer) printStatusLine(label, text string) error {
	if err := p.EndLine(); err != nil {
		return err
	}
	_, err := fmt.Fprintln(p.ErrOut, termescape.EscapeLine("["+label+"] "+text))
	return err
}

// EndLine implements Display.
func (p *Printer) EndLine() error {
	out := p.partialLineOut
	p.partialLineOut, p.lastChunkKind = nil, ""
	if out == nil {
		return nil
	}
	_, err := io.WriteString(out, "\n")
	return err
}
