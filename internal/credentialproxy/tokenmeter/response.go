package tokenmeter

import (
	"errors"
	"io"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// Response reads the body of a successful response, streamed or not, and measures it.
type Response struct {
	source   io.Reader
	outliner outliner
	reported wire.TokenUsage
	// textTokens is the estimate for the generated text.
	textTokens int64
	hasEnded   bool
	hasError   bool
}

// NewResponse returns a Response that yields the bytes of source unchanged.
func NewResponse(source io.Reader) *Response {
	r := &Response{source: source}
	r.outliner.onString = r.recordString
	return r
}

func (r *Response) Read(p []byte) (int, error) {
	count, err := r.source.Read(p)
	for data := p[:count]; len(data) > 0; {
		consumed, isComplete := r.outliner.scanInput(data)
		if data = data[consumed:]; isComplete {
			r.recordObject()
		}
	}
	r.hasEnded = errors.Is(err, io.EOF)
	return count, err
}

func (r *Response) recordString(name, _ []byte, length int64) {
	switch string(name) {
	case "content", "text", "delta", "arguments", "partial_json", "reasoning_content", "reasoning", "thinking", "refusal":
		r.textTokens += EstimateTokens(length)
	}
}

func (r *Response) recordObject() {
	if r.outliner.mayContain(`"usage":{`) || r.outliner.mayContain(`"usageMetadata":{`) {
		r.reported = mergeUsage(r.reported, r.outliner.getOutline())
	}
	if r.outliner.mayContain(`"error":{`) {
		r.hasError = r.hasError || jsonedit.Get(r.outliner.getOutline(), "error") != nil
	}
}

// GetReportedUsage returns what the provider has reported so far.
func (r *Response) GetReportedUsage() wire.TokenUsage { return r.reported }

// GetUsage returns the provider's report if the response has ended with one, and without an error. Otherwise
// it completes the report with inputEstimate and with an estimate for the text that was read.
func (r *Response) GetUsage(inputEstimate int64) wire.TokenUsage {
	usage := r.reported
	if r.hasEnded && !r.hasError && usage.Sum() > 0 || r.hasError && r.textTokens == 0 {
		return usage
	}
	if usage.InputTokens == 0 {
		usage.InputTokens = inputEstimate
	}
	usage.OutputTokens = max(usage.OutputTokens, r.textTokens)
	return usage
}
