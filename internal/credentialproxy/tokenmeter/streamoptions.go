package tokenmeter

import (
	"bufio"
	"bytes"
	"encoding/json/jsontext"
	"io"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

const (
	streamOptionsName = "stream_options"
	includeUsageName  = "include_usage"
	// maxBufferedMemberBytes is far more than stream_options needs.
	maxBufferedMemberBytes = 4 << 10
)

// PaddingBytes is the most that RequireUsage adds to a body. Trailing spaces make
// up the difference, so that Content-Length is known before the body is read.
const PaddingBytes = len(`,"` + streamOptionsName + `":{"` + includeUsageName + `":true}`)

// streamOptionsEditor copies the members of a request to output, and moves
// stream_options to the end, where it is known whether the request streams.
type streamOptionsEditor struct {
	output    *bytes.Buffer
	hasOutput bool

	member []byte
	// isCopying is true for the rest of a member that exceeds maxBufferedMemberBytes.
	isCopying     bool
	streamOptions jsontext.Value
}

func (e *streamOptionsEditor) appendToMember(data []byte) {
	if !e.isCopying && len(e.member)+len(data) > maxBufferedMemberBytes {
		e.startMember(e.member)
		e.isCopying = true
	}
	if e.isCopying {
		e.output.Write(data)
	} else {
		e.member = append(e.member, data...)
	}
}

func (e *streamOptionsEditor) finishMember() {
	if !e.isCopying {
		if value := jsonedit.Get(slices.Concat([]byte("{"), e.member, []byte("}")), streamOptionsName); value != nil {
			e.streamOptions = value
		} else {
			e.startMember(e.member)
		}
	}
	e.member, e.isCopying = e.member[:0], false
}

func (e *streamOptionsEditor) startMember(data []byte) {
	if e.hasOutput {
		e.output.WriteByte(',')
	}
	e.output.Write(data)
	e.hasOutput = true
}

// finishObject writes the last members, and reports whether it has enabled include_usage.
func (e *streamOptionsEditor) finishObject(isStreaming bool) (isUsageAdded bool) {
	e.finishMember()
	if isUsageAdded = isStreaming && jsonedit.Get(e.streamOptions, includeUsageName).Kind() != 't'; isUsageAdded {
		// Delete first, since Set would replace each duplicate with a value that may be longer.
		e.streamOptions = jsonedit.Set(jsonedit.Delete(e.streamOptions, includeUsageName), jsontext.Value("true"), includeUsageName)
	}
	if e.streamOptions != nil {
		e.startMember(append([]byte(`"`+streamOptionsName+`":`), e.streamOptions...))
	}
	return isUsageAdded
}

// RemoveUsageEvent returns the event stream source without the event that
// include_usage adds. That event has no choices, which breaks a caller that does not expect it.
func RemoveUsageEvent(source io.Reader) io.Reader {
	return &usageEventFilter{source: bufio.NewReader(source)}
}

type usageEventFilter struct {
	source  *bufio.Reader
	pending []byte
	err     error
	// isInRemovedEvent is true until the empty line that ends the usage event.
	isInRemovedEvent bool
}

func (f *usageEventFilter) Read(p []byte) (int, error) {
	for len(f.pending) == 0 && f.err == nil {
		line, err := f.source.ReadSlice('\n')
		if err != bufio.ErrBufferFull { //nolint:errorlint // ReadSlice returns it unwrapped.
			f.err = err
		}
		switch {
		case isUsageEvent(line):
			f.isInRemovedEvent = true
		case f.isInRemovedEvent && len(bytes.TrimSpace(line)) == 0:
			f.isInRemovedEvent = false
		default:
			f.pending, f.isInRemovedEvent = line, false
		}
	}
	count := copy(p, f.pending)
	if f.pending = f.pending[count:]; len(f.pending) > 0 {
		return count, nil
	}
	return count, f.err
}

func isUsageEvent(line []byte) bool {
	data, isData := bytes.CutPrefix(line, []byte("data:"))
	return isData && jsonedit.Get(data, "usage").Kind() == '{' && jsonedit.Get(data, "choices", jsonedit.Each) == nil && jsonedit.Get(data, "error") == nil
}
