package modelproxy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/tokenmeter"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/upstream"
	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

const (
	// minRedactedKeyBytes excludes a dummy key such as "EMPTY", which a successful response may contain as a word.
	minRedactedKeyBytes = 20
	// maxErrorBodyBytes is how much of an error response is searched for its message.
	maxErrorBodyBytes = 64 << 10
)

var errRedirect = errors.New("the key is sent only to the base URL: set that to the final address")

// streamErrorPrefixes start an error event in a response whose status is 200:
// the first in OpenAI's and Gemini's protocols, the second in Anthropic's. The
// model's text cannot contain them, because its quotes are escaped.
var streamErrorPrefixes = [][]byte{[]byte(`data: {"error"`), []byte(`data: {"type":"error"`)}

// exchange observes one request to the model and its response.
type exchange struct {
	handler    *Handler
	request    *http.Request
	metering   *metering
	stallTimer *stallTimer
}

func startExchange(handler *Handler, request *http.Request, metering *metering) *exchange {
	e := &exchange{handler: handler, request: request, metering: metering}
	e.stallTimer = startStallTimer(handler.stallTimeout, e.reportFailure)
	return e
}

// reportFailure ignores a request that the agent has canceled, and a GET
// request: many providers lack the list of models, and no turn depends on it.
func (e *exchange) reportFailure(report Report) {
	if e.request.Method == http.MethodPost && e.request.Context().Err() == nil {
		e.handler.reportFailure(report)
	}
}

// inspectResponse rejects a redirect, counts the tokens, redacts the key, and reports an error status.
func (e *exchange) inspectResponse(response *http.Response) error {
	if response.StatusCode/100 == 3 {
		return fmt.Errorf("it redirects (%d), and %w", response.StatusCode, errRedirect)
	}
	// The transport requests and decodes gzip. Any other encoding would hide the key and the usage.
	if encoding := response.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return fmt.Errorf("its response has the Content-Encoding %.20q, which was not requested", encoding)
	}
	e.handler.hasResponded.Store(true)
	e.metering.meterResponse(response)
	isSuccess := response.StatusCode/100 == 2
	var body io.Reader = &observedBody{exchange: e, source: response.Body, isSuccess: isSuccess}
	if key := e.handler.key; len(key) >= minRedactedKeyBytes || key != "" && !isSuccess {
		body = redact.NewReader(body, key)
		for name, values := range response.Header {
			if strings.Contains(strings.Join(values, ","), key) {
				response.Header.Del(name)
			}
		}
	}
	if !isSuccess {
		prefix, _ := io.ReadAll(io.LimitReader(body, maxErrorBodyBytes)) // A read error recurs when body is forwarded.
		body = io.MultiReader(bytes.NewReader(prefix), body)
		e.reportFailure(Report{
			Kind: Rejected, Status: response.StatusCode, Message: extractErrorMessage(prefix),
			RetryAfter: fmt.Sprintf("%.40s", response.Header.Get("Retry-After")),
		})
	}
	response.Body = readCloser{body, response.Body.Close}
	return nil
}

// writeUpstreamError answers a request that received no usable response from the model.
func (e *exchange) writeUpstreamError(w http.ResponseWriter, _ *http.Request, err error) {
	if e.request.Context().Err() != nil {
		return // The turn was canceled.
	}
	if errors.Is(err, tokenmeter.ErrBackground) {
		rejectRequest(w, tokenmeter.ErrBackground)
		return
	}
	cause := redact.Text(upstream.DescribeError(err), e.handler.key) // The error quotes a malformed response.
	e.reportFailure(Report{Kind: Unreachable, Message: cause})

	// The agent retries a 5xx status for minutes. That carries a turn through an
	// outage, but only delays the error for a model that has never responded.
	status := http.StatusFailedDependency
	if e.handler.hasResponded.Load() && !errors.Is(err, errRedirect) {
		status = http.StatusBadGateway
	}
	WriteError(w, status, fmt.Sprintf("cannot use the model at %s: %s", e.handler.baseURL.Host, cause))
}

// observedBody is a response body that reports stalls, errors and recovery as it is read.
type observedBody struct {
	exchange  *exchange
	source    io.Reader
	isSuccess bool // The status is 2xx, and no error event has been read.
}

func (b *observedBody) Read(p []byte) (int, error) {
	// The timer runs only during the read, so an agent that reads slowly causes no report.
	b.exchange.stallTimer.restart()
	count, err := b.source.Read(p)
	b.exchange.stallTimer.stop()
	if !b.isSuccess {
		return count, err
	}
	message := findStreamError(p[:count])
	if err != nil && !errors.Is(err, io.EOF) {
		message = cmp.Or(message, err.Error())
	}
	if message != "" {
		b.isSuccess = false
		b.exchange.reportFailure(Report{Kind: Interrupted, Message: message})
	} else if count > 0 {
		b.exchange.handler.reportRecovery()
	}
	return count, err
}

// findStreamError returns the message of the error event in chunk, or "".
func findStreamError(chunk []byte) string {
	for _, prefix := range streamErrorPrefixes {
		if index := bytes.Index(chunk, prefix); index >= 0 {
			data, _, _ := bytes.Cut(chunk[index+len("data: "):], []byte("\n"))
			return extractErrorMessage(data)
		}
	}
	return ""
}
