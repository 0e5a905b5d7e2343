package tokenmeter

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// maxMediaBytes is the text that costs about as many tokens as an image. Base64 costs far fewer than its length suggests.
const maxMediaBytes = 2000 * bytesPerToken

// ErrBackground is the read error of a request whose tokens would be generated after its response.
var ErrBackground = errors.New(`a request with "background": true reports no usage`)

// RequestOptions select what a Request does besides measuring.
type RequestOptions struct {
	// RequireUsage makes a streaming request of OpenAI's Chat Completions ask for usage. The body grows by PaddingBytes.
	RequireUsage bool
	// RejectBackground makes a request of OpenAI's Responses fail with ErrBackground, before its last byte.
	RejectBackground bool
}

// Request reads the body of a request, and measures it. Read may run concurrently with the other methods.
type Request struct {
	source   io.Reader
	options  RequestOptions
	outliner outliner
	editor   *streamOptionsEditor // Nil unless options.RequireUsage is set and the object is incomplete.
	output   bytes.Buffer
	err      error
	// paddingBytes is the number of spaces to append to the body.
	paddingBytes int
	// isInConversation is true within the top-level member that holds the messages.
	isInConversation bool

	textBytes                atomic.Int64
	isComplete, isUsageAdded atomic.Bool
}

// NewRequest returns a Request that yields the bytes of source, with the changes that options select.
func NewRequest(source io.Reader, options RequestOptions) *Request {
	r := &Request{source: source, options: options}
	r.outliner.onString = r.recordString
	if options.RequireUsage {
		r.editor, r.paddingBytes = &streamOptionsEditor{output: &r.output}, PaddingBytes
	}
	return r
}

func (r *Request) Read(p []byte) (int, error) {
	for r.output.Len() == 0 && r.err == nil && len(p) > 0 {
		count, err := r.source.Read(p)
		r.textBytes.Add(int64(count))
		r.err = cmp.Or(r.processBytes(p[:count]), err)
		if r.paddingBytes += count - r.output.Len(); r.options.RequireUsage && errors.Is(r.err, io.EOF) {
			r.output.Write(bytes.Repeat([]byte(" "), r.paddingBytes))
		}
	}
	if r.output.Len() > 0 {
		return r.output.Read(p)
	}
	return 0, r.err
}

func (r *Request) processBytes(data []byte) error {
	for len(data) > 0 && !r.isComplete.Load() {
		wasInObject, wasAtTopLevel := r.outliner.depth > 0, r.outliner.isAtTopLevel()
		count, isComplete := r.outliner.scanInput(data)
		switch {
		case isComplete:
			if err := r.finishObject(r.outliner.getOutline()); err != nil {
				return err
			}
			r.output.Write(data[:count])
		case r.editor == nil || !wasInObject:
			r.output.Write(data[:count])
		case wasAtTopLevel && data[0] == ',':
			r.editor.finishMember()
		default:
			r.editor.appendToMember(data[:count])
		}
		data = data[count:]
	}
	r.output.Write(data)
	return nil
}

func (r *Request) finishObject(outline jsontext.Value) error {
	if r.options.RejectBackground && (outline == nil || isEnabled(jsonedit.Get(outline, "background"))) {
		return ErrBackground
	}
	if r.editor != nil {
		r.isUsageAdded.Store(r.editor.finishObject(isEnabled(jsonedit.Get(outline, "stream"))))
	}
	r.isComplete.Store(true)
	return nil
}

// isEnabled is true for any value that a lenient server might convert to true.
func isEnabled(value jsontext.Value) bool {
	return value != nil && value.Kind() != 'f' && value.Kind() != 'n'
}

func (r *Request) recordString(name, prefix []byte, length int64) {
	switch {
	case r.outliner.depth == 1 && len(name) == 0:
		r.isInConversation = slices.Contains([]string{"messages", "input", "contents"}, string(prefix))
	case r.isInConversation && length > maxMediaBytes && isMedia(name, prefix):
		r.textBytes.Add(maxMediaBytes - length)
	}
}

// isMedia reports whether a member of the conversation holds base64 media. It depends on the member's name,
// because a text can start like a data URL, and the model reads all of a text.
func isMedia(name, prefix []byte) bool {
	switch string(name) {
	case "data":
		return true
	case "url", "image_url", "file_data":
		return bytes.HasPrefix(prefix, []byte("data:")) && bytes.Contains(prefix, []byte(";base64,"))
	}
	return false
}

// EstimateTokens returns the estimate for the bytes that were read.
func (r *Request) EstimateTokens() int64 { return EstimateTokens(r.textBytes.Load()) }

// IsComplete reports whether the request's JSON object has been read to its end.
func (r *Request) IsComplete() bool { return r.isComplete.Load() }

// IsUsageAdded reports whether the response has a usage event that the caller did not request.
func (r *Request) IsUsageAdded() bool { return r.isUsageAdded.Load() }
