package modelproxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/tokenmeter"
)

const (
	// DrainTimeout is how long a response is still read after its caller has disconnected. The usage
	// follows the last text immediately, and a longer timeout would make each cancel cost more tokens.
	DrainTimeout = time.Second
	// reservedOutputTokens is the output that is reserved for each open request.
	reservedOutputTokens = 16_000
	// maxReservedBytes bounds the Content-Length from which a reservation is computed.
	maxReservedBytes = 1 << 30
)

var errUnknownEndpoint = errors.New("the proxy cannot count the tokens of this endpoint, request encoding or response format")

// metering counts the tokens of one exchange.
type metering struct {
	kind     endpointKind
	request  *tokenmeter.Request
	response *tokenmeter.Response // Nil unless the status is 2xx.
	// isRejected is true if the provider answered with an error status, which uses no tokens.
	isRejected bool

	callerCtx context.Context //nolint:containedctx // It belongs to the request that the metering observes.
	// startDrainTimer cancels the upstream request after DrainTimeout.
	startDrainTimer func()
	// commitUsage adds the usage to the counter. Only its first call has an effect.
	commitUsage func()
}

// startMetering admits r against the budget, and returns the request to forward. That request
// outlives r by up to DrainTimeout. Unless there is an error, the caller must call finish.
func (h *Handler) startMetering(r *http.Request) (_ *metering, forwarded *http.Request, finish func(), err error) {
	m := &metering{kind: classifyEndpoint(r), callerCtx: r.Context()}
	snapshot, _ := h.counter.GetSnapshot()
	hasBudget := snapshot.BudgetTokensPerDay > 0
	if hasBudget && m.kind == endpointUnknown {
		return nil, nil, nil, errUnknownEndpoint
	}
	commit, err := h.counter.Reserve(r.Context(), tokenmeter.EstimateTokens(min(r.ContentLength, maxReservedBytes))+reservedOutputTokens)
	if err != nil {
		return nil, nil, nil, err
	}
	m.commitUsage = sync.OnceFunc(func() { commit(m.getUsage()) })

	ctx, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
	m.startDrainTimer = sync.OnceFunc(func() { time.AfterFunc(DrainTimeout, cancel) })
	stopWatching := context.AfterFunc(r.Context(), m.startDrainTimer)

	options := tokenmeter.RequestOptions{RequireUsage: m.kind == endpointCompletions, RejectBackground: hasBudget && m.kind == endpointResponses}
	m.request, forwarded = tokenmeter.NewRequest(r.Body, options), r.WithContext(ctx)
	forwarded.Body = readCloser{m.request, r.Body.Close}
	if options.RequireUsage && r.ContentLength > 0 {
		forwarded.ContentLength += int64(tokenmeter.PaddingBytes)
	}
	return m, forwarded, func() {
		stopWatching()
		cancel()
		m.commitUsage()
	}, nil
}

// meterResponse replaces the body of response with one that is measured, and that Close reads to its end.
func (m *metering) meterResponse(response *http.Response) {
	if m.isRejected = response.StatusCode/100 != 2; m.isRejected || m.kind == endpointRead {
		return
	}
	source := response.Body
	m.response = tokenmeter.NewResponse(source)
	var body io.Reader = m
	if m.request.IsUsageAdded() {
		body, response.ContentLength = tokenmeter.RemoveUsageEvent(body), -1
		response.Header.Del("Content-Length")
	}
	response.Body = readCloser{body, func() error {
		m.startDrainTimer()
		_, _ = io.Copy(io.Discard, m) // After an error, getUsage estimates.
		return source.Close()
	}}
}

// Read commits the usage before the caller receives the end of the response.
func (m *metering) Read(p []byte) (int, error) {
	count, err := m.response.Read(p)
	if err != nil {
		m.commitUsage()
	}
	return count, err
}

func (m *metering) getUsage() wire.TokenUsage {
	isMetered := m.kind == endpointMetered || m.kind == endpointCompletions || m.kind == endpointResponses
	switch {
	case m.response != nil && isMetered:
		return m.response.GetUsage(m.request.EstimateTokens())
	case m.response != nil:
		return m.response.GetReportedUsage()
	case isMetered && !m.isRejected && m.request.IsComplete() && m.callerCtx.Err() != nil:
		return wire.TokenUsage{InputTokens: m.request.EstimateTokens()} // The provider has processed the input.
	}
	return wire.TokenUsage{}
}

// rejectRequest answers a request that the budget does not admit, with a status that no SDK retries.
func rejectRequest(w http.ResponseWriter, err error) {
	if wireError, ok := errors.AsType[*wire.Error](err); ok {
		WriteError(w, http.StatusPaymentRequired, wireError.Message)
		return
	}
	WriteError(w, http.StatusForbidden, "the workspace has a token budget, and "+err.Error())
}

type readCloser struct {
	io.Reader
	closeSource func() error
}

func (r readCloser) Close() error { return r.closeSource() }
