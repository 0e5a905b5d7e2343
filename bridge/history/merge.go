package history

import (
	"bytes"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// maxMergedBytes limits one merged chunk, so that a history can be truncated inside a long message.
const maxMergedBytes = 256 << 10

// chunkMerger passes events to emit, with the consecutive chunks of each message
// merged into one event that has the id of the last chunk.
type chunkMerger struct {
	emit func(*wire.Event) error
	// merged is the chunk that is being extended. Its Data is empty, or starts with prefix and lacks suffix.
	merged         wire.Event
	prefix, suffix []byte
}

func (m *chunkMerger) addEvent(event *wire.Event) error {
	prefix, text, suffix, isChunk := splitChunk(event)
	isMergeable := isChunk && len(text) <= maxMergedBytes
	if !isMergeable || m.merged.PromptID != event.PromptID || len(m.merged.Data) > maxMergedBytes ||
		!bytes.Equal(prefix, m.prefix) || !bytes.Equal(suffix, m.suffix) {
		if err := m.flushChunks(); err != nil {
			return err
		}
	}
	if !isMergeable {
		return m.emit(event)
	}
	data := m.merged.Data
	if len(data) == 0 {
		m.prefix, m.suffix, data = append(m.prefix[:0], prefix...), append(m.suffix[:0], suffix...), append(data, prefix...)
	}
	data = append(data, text...)
	m.merged = *event
	m.merged.Data = data
	return nil
}

func (m *chunkMerger) flushChunks() error {
	if len(m.merged.Data) == 0 {
		return nil
	}
	m.merged.Data = append(m.merged.Data, m.suffix...)
	err := m.emit(&m.merged)
	m.merged.Data = m.merged.Data[:0]
	return err
}

// splitChunk splits an agent chunk around the contents of its text string, so that chunks with
// equal prefix and suffix can be merged without decoding. ok is false for any other encoding.
func splitChunk(event *wire.Event) (prefix, text, suffix []byte, ok bool) {
	const textMember = `"content":{"type":"text","text":"`
	data := event.Data
	start := bytes.Index(data, []byte(textMember))
	if event.Type != wire.EventSessionUpdate || start < 0 || !isAgentChunk(data[:start]) {
		return nil, nil, nil, false
	}
	start += len(textMember)
	end := start
	for data[end] != '"' {
		if data[end] == '\\' {
			end++
		}
		end++
	}
	return data[:start], data[start:end], data[end:], true
}

func isAgentChunk(beforeContent []byte) bool {
	return bytes.HasSuffix(beforeContent, []byte(`"update":{"sessionUpdate":"`+wire.UpdateAgentChunk+`",`)) ||
		bytes.HasSuffix(beforeContent, []byte(`"update":{"sessionUpdate":"`+wire.UpdateThoughtChunk+`",`))
}
