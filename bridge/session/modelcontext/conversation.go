package modelcontext

import (
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/turn"
)

const (
	// HistoryTag starts the text block that carries a rebuilt conversation.
	HistoryTag = "<conversation-history>"

	historyInstructions = "This session was restarted. Its earlier conversation follows, one JSON object per line, oldest first. " +
		"It is a record and not a new request: its tool calls have already run, and their output is shortened. " +
		"Continue from it, and answer only the message after it."
	// maxToolFieldBytes limits a tool call's input and its output.
	maxToolFieldBytes = 2 << 10
	// entryOverheadBytes approximates the JSON syntax around an entry's values.
	entryOverheadBytes = 64
)

// entry is one message or tool call, as the model reads it.
type entry struct {
	Role   string `json:"role"`
	Text   string `json:"text,omitzero"`
	Title  string `json:"title,omitzero"`
	Input  string `json:"input,omitzero"`
	Output string `json:"output,omitzero"`
	Status string `json:"status,omitzero"`

	chunks      []byte // Text, while the message is being read.
	isShortened bool
	promptID    string
	toolCallID  string
}

func (e *entry) estimateSize() int {
	return entryOverheadBytes + len(e.chunks) + len(e.Title) + len(e.Input) + len(e.Output)
}

// conversation extracts the newest maxBytes of messages and tool calls from a session's events.
type conversation struct {
	maxBytes int
	// excludedPromptID is the turn that is about to be sent.
	excludedPromptID string
	hooks            []turn.Hooks
	// daemonPromptID is the latest turn that ran a command of hooks.
	daemonPromptID string

	entries     []*entry
	byteCount   int
	isTruncated bool
	clears      clearDetector
}

// clearDetector recognizes the event in which a command reports that it has cleared the context.
type clearDetector struct {
	adapter agent.Adapter
	// commandPromptID is the latest turn that is a command.
	commandPromptID string
}

// isClearEvent must be called with each event, in order.
func (d *clearDetector) isClearEvent(event *wire.Event) bool {
	if event.Type == wire.EventTurnStarted && wire.Payload[wire.TurnStarted](event).Source == wire.SourceCommand {
		d.commandPromptID = event.PromptID
	}
	return event.Type == wire.EventSessionUpdate && event.PromptID != "" && event.PromptID == d.commandPromptID && d.adapter.IsContextCleared(event.Data)
}

// contentBlock holds the members of an ACP content block that have a text form.
type contentBlock struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	URI      string `json:"uri"`
	Resource struct {
		URI string `json:"uri"`
	} `json:"resource"`
}

func (b contentBlock) formatText() string {
	if b.Type == "text" {
		return b.Text
	}
	return strings.TrimSpace("["+b.Type+" omitted] "+cmp.Or(b.URI, b.Resource.URI)) + "\n"
}

func (c *conversation) addEvent(event *wire.Event) {
	switch {
	case event.PromptID == c.excludedPromptID:
	case c.clears.isClearEvent(event):
		c.entries, c.byteCount, c.isTruncated = nil, 0, false
	case event.Type == wire.EventTurnUndone:
		c.appendText(event.PromptID, "system", describeUndo(journal.ParseUndo(event)))
	case event.Type.EndsTurn():
		c.addTurnEnd(event.PromptID, wire.Payload[wire.TurnEnd](event))
	case event.Type == wire.EventSessionUpdate && event.PromptID != "":
		c.addUpdate(event)
	}
	for c.byteCount > c.maxBytes && len(c.entries) > 1 {
		c.byteCount -= c.entries[0].estimateSize()
		c.entries, c.isTruncated = c.entries[1:], true
	}
}

// addTurnEnd records the end of a turn that started and did not complete.
func (c *conversation) addTurnEnd(promptID string, end wire.TurnEnd) {
	if last := c.getLastEntry(); last == nil || last.promptID != promptID {
		return
	}
	if end.Code != "" {
		c.appendText(promptID, "system", "The turn failed: "+shortenText(end.Message, maxToolFieldBytes))
	} else if end.StopReason == wire.StopCancelled {
		c.appendText(promptID, "system", "The turn was cancelled.")
	}
}

func (c *conversation) addUpdate(event *wire.Event) {
	update := wire.Payload[struct {
		Update struct {
			toolCallUpdate `json:",embed"`
			Kind           string `json:"sessionUpdate"`
		} `json:"update"`
	}](event).Update
	switch update.Kind {
	case wire.UpdateUserChunk, wire.UpdateAgentChunk:
		var block contentBlock
		_ = wire.Unmarshal(update.Content, &block) // A malformed block counts as omitted.
		role := "assistant"
		if update.Kind == wire.UpdateUserChunk {
			role = "user"
			if last := c.getLastEntry(); (last == nil || last.promptID != event.PromptID) && turn.IsDaemonCommand(c.hooks, block.Text) {
				c.daemonPromptID = event.PromptID
			}
		}
		if event.PromptID != c.daemonPromptID {
			c.appendText(event.PromptID, role, block.formatText())
		}
	case wire.UpdateToolCall, wire.UpdateToolCallUpdate:
		c.updateToolCall(event.PromptID, update.toolCallUpdate)
	}
}

// appendText adds text to the current message of role. A message is truncated at half of maxBytes.
func (c *conversation) appendText(promptID, role, text string) {
	if text == "" {
		return
	}
	e := c.getLastEntry()
	if e == nil || e.Role != role || e.promptID != promptID {
		e = c.appendEntry(&entry{Role: role, promptID: promptID})
	} else if role == "user" {
		text = "\n" + text // Each chunk is a whole content block.
	}
	if e.isShortened {
		return
	}
	if remaining := max(0, c.maxBytes/2-len(e.chunks)); len(text) > remaining {
		text, e.isShortened, c.isTruncated = shortenText(text, remaining), true, true
	}
	e.chunks, c.byteCount = append(e.chunks, text...), c.byteCount+len(text)
}

// toolCallUpdate holds the members of tool_call and tool_call_update. An absent member is unchanged.
type toolCallUpdate struct {
	ID        string         `json:"toolCallId"`
	Title     string         `json:"title"`
	Status    string         `json:"status"`
	Content   jsontext.Value `json:"content"`
	RawInput  jsontext.Value `json:"rawInput"`
	RawOutput jsontext.Value `json:"rawOutput"`
}

func (u toolCallUpdate) formatOutput() string {
	var items []struct {
		Content contentBlock `json:"content"`
		Path    string       `json:"path"`
	}
	_ = wire.Unmarshal(u.Content, &items) // content is optional.
	var lines []string
	for _, item := range items {
		if item.Content.Type != "" {
			lines = append(lines, item.Content.formatText())
		} else if item.Path != "" {
			lines = append(lines, "[diff omitted] "+item.Path)
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), string(u.RawOutput))
}

func (c *conversation) updateToolCall(promptID string, update toolCallUpdate) {
	index := slices.IndexFunc(c.entries, func(e *entry) bool { return e.Role == "tool" && e.promptID == promptID && e.toolCallID == update.ID })
	var e *entry
	if index >= 0 {
		e = c.entries[index]
	} else {
		e = c.appendEntry(&entry{Role: "tool", promptID: promptID, toolCallID: update.ID})
	}
	c.byteCount -= e.estimateSize()
	e.Title = cmp.Or(shortenText(update.Title, maxToolFieldBytes), e.Title)
	e.Input = cmp.Or(shortenText(string(update.RawInput), maxToolFieldBytes), e.Input)
	e.Output = cmp.Or(shortenText(update.formatOutput(), maxToolFieldBytes), e.Output)
	e.Status = cmp.Or(shortenText(update.Status, entryOverheadBytes), e.Status)
	c.byteCount += e.estimateSize()
}

func (c *conversation) appendEntry(e *entry) *entry {
	c.entries, c.byteCount = append(c.entries, e), c.byteCount+e.estimateSize()
	return e
}

// hasMessages reports whether the conversation has more than reports of undos.
func (c *conversation) hasMessages() bool {
	return slices.ContainsFunc(c.entries, func(e *entry) bool { return e.Role != "system" })
}

func (c *conversation) getLastEntry() *entry {
	if len(c.entries) == 0 {
		return nil
	}
	return c.entries[len(c.entries)-1]
}

// formatText returns the conversation for the model. The entries are JSON with
// escaped angle brackets, so that no message or tool output can close the tag or forge an entry.
func (c *conversation) formatText() string {
	lines := []string{HistoryTag, historyInstructions}
	if c.isTruncated {
		lines = append(lines, "Parts of the conversation are missing.")
	}
	for _, e := range c.entries {
		e.Text = string(e.chunks)
		line, _ := json.Marshal(e, jsontext.EscapeForHTML(true), jsontext.AllowInvalidUTF8(true)) // Strings always encode.
		lines = append(lines, string(line))
	}
	return strings.Join(append(lines, "</conversation-history>\n"), "\n")
}

func shortenText(text string, maxBytes int) string {
	if len(text) <= maxBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxBytes], "") + " [shortened]"
}
