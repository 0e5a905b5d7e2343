// Package modelproxy forwards the agent's requests to the model and adds the
// API key, so that the agent never holds the key.
//
// The key goes only to paths under one base URL, whatever a request's Host header
// says. It is sent as Authorization: Bearer for OpenAI, x-api-key for Anthropic and
// x-goog-api-key for Gemini. An Anthropic-compatible host also gets the bearer form
// if the agent uses it. The key is redacted from responses; a key under 20 bytes is
// redacted only from error responses.
//
// Each request is admitted against the token budget, and its tokens are counted.
package modelproxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/tokencounter"
	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

// defaultStallTimeout is longer than the usual time to the first token of a large prompt.
const defaultStallTimeout = 15 * time.Second

// Config describes the upstream model.
type Config struct {
	BaseURL  string
	Protocol Protocol // The default is OpenAI.
	Key      string   // Empty for a model that needs no key.
	// StallTimeout is how long the model may send nothing before a Stalled report. The default is 15 seconds.
	StallTimeout time.Duration
	// Counter receives the usage, and has the budget. The default has no budget and stores nothing.
	Counter *tokencounter.Counter
}

// Handler forwards requests to the model. The caller authenticates them.
type Handler struct {
	baseURL      *url.URL
	protocol     Protocol
	key          string
	stallTimeout time.Duration
	counter      *tokencounter.Counter
	transport    http.RoundTripper
	log          *slog.Logger
	onReport     func(Report)

	hasResponded atomic.Bool // The model has responded at least once.
	isFailing    atomic.Bool // The last report was not Recovered.
}

// NewHandler validates config. It calls onReport, which must not block, for each Report.
func NewHandler(config Config, transport http.RoundTripper, log *slog.Logger, onReport func(Report)) (*Handler, error) {
	baseURL, err := ParseBaseURL(config.BaseURL)
	if err != nil {
		return nil, err
	}
	key := bearer.ParseToken(config.Key)
	if strings.ContainsFunc(key, unicode.IsControl) || len(key) > redact.MaxStreamSecretBytes {
		return nil, fmt.Errorf("the model's key must be one line of at most %d bytes", redact.MaxStreamSecretBytes)
	}
	return &Handler{
		baseURL: baseURL, protocol: config.Protocol, key: key, stallTimeout: cmp.Or(config.StallTimeout, defaultStallTimeout),
		counter: cmp.Or(config.Counter, tokencounter.Open("", log)), transport: transport, log: log, onReport: onReport,
	}, nil
}

// ParseBaseURL validates the base URL of a model. Its errors never quote rawURL, which may hold a password.
func ParseBaseURL(rawURL string) (*url.URL, error) {
	baseURL, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil || baseURL.Scheme != "http" && baseURL.Scheme != "https" || baseURL.Hostname() == "" {
		return nil, errors.New("the model's base URL must look like https://host/v1")
	}
	if baseURL.User != nil {
		return nil, errors.New("the model's base URL must not hold a user or password: pass the key separately")
	}
	baseURL.Path, baseURL.RawPath = strings.TrimRight(baseURL.Path, "/"), ""
	return baseURL, nil
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodPost {
		WriteError(w, http.StatusMethodNotAllowed, "only GET and POST requests are forwarded to the model")
		return
	}
	if !isUnderBasePath(h.baseURL.Path, r.URL.Path) {
		WriteError(w, http.StatusNotFound, "only paths under the model's base URL are forwarded")
		return
	}
	// Without full duplex, an early response closes the request body while the
	// transport still reads it, which aborts the response stream.
	_ = http.NewResponseController(w).EnableFullDuplex()
	defer r.Body.Close() // In full duplex, an unread body breaks the connection.

	metering, forwarded, finishMetering, err := h.startMetering(r)
	if err != nil {
		// A caller that is still writing a large body would see a closed connection, and retry.
		_, _ = io.Copy(io.Discard, r.Body)
		rejectRequest(w, err)
		return
	}
	defer finishMetering()
	exchange := startExchange(h, r, metering)
	defer exchange.stallTimer.stop()
	proxy := httputil.ReverseProxy{
		Rewrite:        h.rewriteRequest,
		Transport:      h.transport,
		FlushInterval:  -1,
		ModifyResponse: exchange.inspectResponse,
		ErrorHandler:   exchange.writeUpstreamError,
		ErrorLog:       slog.NewLogLogger(h.log.Handler(), slog.LevelDebug),
	}
	proxy.ServeHTTP(finalResponseWriter{w}, forwarded)
	clear(w.Header()) // Drop the trailers, which are not redacted.
}

// isUnderBasePath reports whether path extends basePath by segments that no server can resolve to a parent.
func isUnderBasePath(basePath, path string) bool {
	rest, found := strings.CutPrefix(path, basePath+"/")
	if !found {
		return false
	}
	const allowedCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:@"
	for segment := range strings.SplitSeq(rest, "/") {
		if segment == "" || segment[0] == '.' || strings.Trim(segment, allowedCharacters) != "" {
			return false
		}
	}
	return true
}

// droppedHeaders could reroute a request, or select an encoding or a range of
// the response in which the key or the usage is not recognized.
var droppedHeaders = []string{
	"Accept-Encoding", "Range", "Connection", "Upgrade", "X-Original-Url", "X-Rewrite-Url", "X-Http-Method-Override", "X-Goog-Fieldmask",
}

func (h *Handler) rewriteRequest(r *httputil.ProxyRequest) {
	target := *h.baseURL
	target.Path = r.In.URL.Path
	target.RawQuery = strings.Trim(h.baseURL.RawQuery+"&"+r.Out.URL.RawQuery, "&")
	r.Out.URL, r.Out.Host = &target, ""
	for _, name := range droppedHeaders {
		r.Out.Header.Del(name)
	}
	h.protocol.replaceKey(r.Out.Header, target.Hostname(), h.key)
}

// reportFailure logs and publishes report, whose kind is not Recovered.
func (h *Handler) reportFailure(report Report) {
	report.Message = redact.Text(report.Message, h.key)
	level := slog.LevelWarn
	if h.isFailing.Swap(true) {
		level = slog.LevelDebug // The agent may retry hundreds of times.
	}
	h.log.Log(context.Background(), level, "A model request failed or stalled", "host", h.baseURL.Host, "cause", report.DescribeCause())
	h.onReport(report)
}

// reportRecovery publishes a Recovered report if the last report was a failure.
func (h *Handler) reportRecovery() {
	if h.isFailing.Load() && h.isFailing.Swap(false) {
		h.log.Info("The model responds again", "host", h.baseURL.Host)
		h.onReport(Report{Kind: Recovered})
	}
}

// WriteError writes an error whose message the clients of all supported protocols display.
func WriteError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(wire.MustMarshal(map[string]any{"error": map[string]string{"type": "qwend_error", "message": message}}))
}

// finalResponseWriter drops informational (1xx) responses, whose headers are not redacted.
type finalResponseWriter struct{ http.ResponseWriter }

func (w finalResponseWriter) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w finalResponseWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
