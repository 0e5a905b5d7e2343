package tokenmeter

import (
	"bytes"
	"encoding/json/jsontext"
)

const (
	// maxOutlineDepth is the depth of response.usage.input_tokens_details.
	maxOutlineDepth = 4
	maxOutlineBytes = 64 << 10
	// maxStringBytes fits any member name that this package reads, with every character escaped.
	maxStringBytes = 128
)

// outliner finds the JSON objects in a stream, and reduces each to an outline: the
// object with its arrays, its long strings and its deeply nested objects emptied.
// It skips the bytes between objects, such as the framing of server-sent events.
type outliner struct {
	// onString is called after each string with its length and its first bytes. name is empty unless the string is a member's value.
	onString func(name, prefix []byte, length int64)

	outline []byte
	depth   int
	// omittedDepth is the depth of the outermost container whose content is being omitted, or 0.
	omittedDepth int

	isInString, isEscaped bool
	name, stringPrefix    []byte
	stringLength          int64
}

// scanInput processes one byte of data, or a part of a string. It returns the
// number of bytes processed, and whether they complete an object.
func (o *outliner) scanInput(data []byte) (count int, isComplete bool) {
	if o.isInString {
		return o.consumeString(data), false
	}
	if o.depth == 0 {
		if data[0] != '{' {
			return 1, false
		}
		o.outline = o.outline[:0]
	}
	switch data[0] {
	case ' ', '\t', '\r', '\n':
	case '"':
		o.isInString, o.stringPrefix, o.stringLength = true, o.stringPrefix[:0], 0
	case ':':
		o.name, o.stringPrefix = o.stringPrefix, o.name
		o.appendToOutline(data[:1])
	case ',':
		o.name = o.name[:0]
		o.appendToOutline(data[:1])
	case '{', '[':
		o.name = o.name[:0]
		o.appendToOutline(data[:1])
		if o.depth++; o.omittedDepth == 0 && (data[0] == '[' || o.depth > maxOutlineDepth) {
			o.omittedDepth = o.depth
		}
	case '}', ']':
		if o.omittedDepth == o.depth {
			o.omittedDepth = 0
		}
		o.depth--
		o.appendToOutline(data[:1])
	default:
		o.appendToOutline(data[:1])
	}
	return 1, o.depth == 0
}

func (o *outliner) consumeString(data []byte) (count int) {
	for ; count < len(data) && (o.isEscaped || data[count] != '"'); count++ {
		o.isEscaped = !o.isEscaped && data[count] == '\\'
	}
	o.stringLength += int64(count)
	o.stringPrefix = append(o.stringPrefix, data[:min(count, maxStringBytes-len(o.stringPrefix))]...)
	if count == len(data) {
		return count
	}
	o.isInString = false
	o.onString(o.name, o.stringPrefix, o.stringLength)
	quote := data[count : count+1]
	o.appendToOutline(quote)
	if o.stringLength <= maxStringBytes {
		o.appendToOutline(o.stringPrefix)
	}
	o.appendToOutline(quote)
	return count + 1
}

func (o *outliner) appendToOutline(data []byte) {
	if o.omittedDepth == 0 && len(o.outline) <= maxOutlineBytes {
		o.outline = append(o.outline, data...)
	}
}

// isAtTopLevel reports whether the next byte is directly inside the outermost object.
func (o *outliner) isAtTopLevel() bool { return o.depth == 1 && !o.isInString }

// getOutline returns the outline of the object that was just completed, or nil if it exceeds maxOutlineBytes.
func (o *outliner) getOutline() jsontext.Value {
	if len(o.outline) > maxOutlineBytes {
		return nil
	}
	return o.outline
}

// mayContain reports whether the outline contains text. It is much faster than decoding the outline.
func (o *outliner) mayContain(text string) bool { return bytes.Contains(o.outline, []byte(text)) }
