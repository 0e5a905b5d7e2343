package jsonrpc

const (
	// maxEnvelopeDepth reaches the members of a message's params.
	maxEnvelopeDepth       = 2
	maxEnvelopeStringBytes = 1 << 10
	maxEnvelopeBytes       = 64 << 10
)

// EnvelopeExtractor is a writer that retains the envelope of a message that is too
// large to retain. It empties arrays, long strings and deep objects, so that a
// Scanner finds the id, method and session id at any position in the message.
type EnvelopeExtractor struct {
	envelope []byte
	depth    int
	// skippedDepth is the depth of the array or object whose content is left out, or zero.
	skippedDepth int

	inString, escaped bool
	// The current string's content starts at envelope[stringStart], and has stringBytes so far.
	stringStart, stringBytes int
}

// Bytes returns the envelope, truncated to maxEnvelopeBytes.
func (e *EnvelopeExtractor) Bytes() []byte { return e.envelope }

// Write never fails.
func (e *EnvelopeExtractor) Write(p []byte) (int, error) {
	for _, c := range p {
		if e.inString {
			e.scanStringByte(c)
		} else {
			e.scanByte(c)
		}
	}
	return len(p), nil
}

func (e *EnvelopeExtractor) scanByte(c byte) {
	switch c {
	case ' ', '\t', '\r', '\n':
	case '"':
		e.appendByte(c)
		e.inString, e.stringStart, e.stringBytes = true, len(e.envelope), 0
	case '{', '[':
		e.appendByte(c)
		if e.depth++; e.skippedDepth == 0 && (c == '[' || e.depth > maxEnvelopeDepth) {
			e.skippedDepth = e.depth
		}
	case '}', ']':
		if e.skippedDepth == e.depth {
			e.skippedDepth = 0
		}
		e.depth--
		e.appendByte(c)
	default:
		e.appendByte(c)
	}
}

func (e *EnvelopeExtractor) scanStringByte(c byte) {
	if c == '"' && !e.escaped {
		if e.inString = false; e.stringBytes > maxEnvelopeStringBytes {
			e.envelope = e.envelope[:e.stringStart]
		}
		e.appendByte(c)
		return
	}
	e.escaped = c == '\\' && !e.escaped
	if e.stringBytes++; e.stringBytes <= maxEnvelopeStringBytes {
		e.appendByte(c)
	}
}

func (e *EnvelopeExtractor) appendByte(c byte) {
	if e.skippedDepth == 0 && len(e.envelope) < maxEnvelopeBytes {
		e.envelope = append(e.envelope, c)
	}
}
