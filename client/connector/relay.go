package connector

import (
	"context"
	"encoding/json/jsontext"
	"io"
	"log/slog"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/reconnect"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// relay serializes the editor's messages, the daemon's messages and the events of
// the connection. Its parts have no locks: they run only under mu.
type relay struct {
	reconnector  *reconnector
	logger       *slog.Logger
	explainError func(error) error
	stop         context.CancelCauseFunc

	// mu guards the following fields, and orders the writes to the editor.
	mu                           sync.Mutex
	editorScanner, daemonScanner jsonrpc.Scanner
	editor                       *editorWriter
	upstream                     *upstream
	handshake                    *handshake
	calls                        *callTable
	agentRequests                *agentRequestTable
	sessions                     *sessionManager
	sync                         *syncManager
	router                       *router
	// drained, if set, is closed when no call is pending except prompts that have been sent.
	drained chan struct{}
}

// newRelay builds the parts in dependency order: each uses only the parts before it.
func newRelay(ctx context.Context, out io.Writer, options Options, policy reconnect.Policy, reconnector *reconnector, stop context.CancelCauseFunc) *relay {
	r := &relay{reconnector: reconnector, logger: options.Logger, explainError: options.Explain, stop: stop}
	r.editor = &editorWriter{out: out, onError: stop}
	r.upstream = new(upstream)
	r.handshake = &handshake{editor: r.editor, localFiles: options.LocalFiles}
	r.calls = &callTable{editor: r.editor, upstream: r.upstream}
	paths := &pathTranslator{upstream: r.upstream, localFiles: options.LocalFiles, isSynced: options.Sync}
	r.agentRequests = &agentRequestTable{editor: r.editor, upstream: r.upstream, paths: paths, requests: map[string]*agentRequest{}}
	prompts := &promptManager{calls: r.calls, upstream: r.upstream, agentRequests: r.agentRequests, retryPolicy: policy, runLocked: r.runLocked}
	if options.Sync {
		r.sync = &syncManager{
			calls: r.calls, upstream: r.upstream, editor: r.editor, runLocked: r.runLocked, ctx: ctx,
			workers: map[string]*syncWorker{}, heldResponses: map[string][]func(){},
		}
	}
	forwarder := &forwarder{editor: r.editor, upstream: r.upstream, agentRequests: r.agentRequests, prompts: prompts, sync: r.sync, logger: r.logger}
	r.sessions = &sessionManager{calls: r.calls, upstream: r.upstream, forwarder: forwarder, logger: r.logger, sessions: map[string]*session{}}
	r.router = &router{upstream: r.upstream, calls: r.calls, paths: paths, prompts: prompts, sessions: r.sessions, forwarder: forwarder, sync: r.sync}
	return r
}

// runLocked runs update under mu, and then sends the calls that became ready.
func (r *relay) runLocked(update func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	update()
	r.flushCallsLocked()
}

func (r *relay) flushCallsLocked() {
	r.router.sendReadyCalls()
	if r.drained != nil && !r.handshake.isPending() && !r.calls.hasCall(func(c *call) bool { return c.prompt == nil || !c.sent }) {
		close(r.drained)
		r.drained = nil
	}
}

// isEditorWaitingLocked reports whether a request is pending that justifies waking the workspace.
func (r *relay) isEditorWaitingLocked() bool {
	return r.handshake.isPending() || r.calls.hasCall(isEditorRequest)
}

// startDrain returns a channel that is closed when the editor's last messages, such as a cancel, have been delivered.
func (r *relay) startDrain() <-chan struct{} {
	drained := make(chan struct{})
	r.runLocked(func() { r.drained = drained })
	return drained
}

func (r *relay) handleEditorLine(line editorLine) error {
	r.runLocked(func() {
		wasWaiting := r.isEditorWaitingLocked()
		if needsConnection := r.dispatchEditorLineLocked(line); !needsConnection || r.upstream.isConnected() {
			return
		}
		isWaiting := r.isEditorWaitingLocked()
		if isWaiting && !wasWaiting {
			r.reconnector.restartOutageLimit()
		}
		r.reconnector.requestConnection(isWaiting)
	})
	return nil
}

func (r *relay) dispatchEditorLineLocked(line editorLine) (needsConnection bool) {
	frame, err := r.editorScanner.Scan(line.data)
	switch {
	case line.tooLong && (err != nil || frame.ID == nil):
		r.editor.writeError(jsonrpc.NullID, errMessageTooLong)
	case line.tooLong && frame.IsResponse():
		return r.agentRequests.forwardResponse(frame.ID, newErrorResponse(errMessageTooLong))
	case line.tooLong:
		r.editor.writeError(frame.ID, errMessageTooLong)
	case err != nil:
		r.editor.writeError(jsonrpc.NullID, err)
	case frame.IsResponse():
		return r.agentRequests.forwardResponse(frame.ID, response{result: frame.Result, err: frame.Error})
	case frame.Method == wire.MethodInitialize && frame.ID != nil:
		return r.handshake.acceptInitialize(frame)
	case !r.handshake.isComplete():
		r.handshake.deferFrame(frame)
	default:
		r.router.routeEditorFrame(frame)
		return frame.ID != nil
	}
	return false
}

func (r *relay) getDialParams() (initializeParams jsontext.Value, wake bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.handshake.params, r.isEditorWaitingLocked()
}

func (r *relay) handleConnect(conn connection, daemon *transport.InitializeResult) {
	r.runLocked(func() {
		if r.handshake.isComplete() {
			r.logger.Info("Reconnected to the workspace")
		}
		r.upstream.setConnection(conn, daemon)
		r.sync.handleConnect()
		for _, frame := range r.handshake.completeInitialize(daemon) {
			r.router.routeEditorFrame(frame)
		}
	})
}

func (r *relay) handleDaemonMessage(message []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	frame, err := r.daemonScanner.Scan(message)
	switch {
	case err != nil:
		return transport.NewMalformedError(err)
	case frame.IsResponse():
		r.router.routeResponse(frame)
		r.flushCallsLocked()
	default:
		r.router.routeDaemonFrame(frame)
	}
	if cause := r.upstream.disconnectCause; cause != nil {
		return transport.NewClosedError(cause)
	}
	return nil
}

func (r *relay) handleDisconnect() (madeProgress bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	madeProgress = r.upstream.clearConnection()
	r.sessions.markAllDetached()
	r.agentRequests.markAllStale()
	r.calls.requeueSentCalls()
	return madeProgress
}

func (r *relay) handleOutage(err error, passiveCount bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch isWaiting := r.isEditorWaitingLocked(); {
	case isWaiting && passiveCount:
		return // The request arrived during the attempt, and has requested a connection that wakes the workspace.
	case !isWaiting && transport.IsWorkspaceStopped(err):
		r.logger.Info("The workspace has stopped; the next request reconnects")
		r.sync.handleOutage(err)
		return
	}
	if r.explainError != nil {
		err = r.explainError(err)
	}
	// The daemon's code is replaced, because the editor would attribute it to the agent.
	editorErr := wire.Errorf(wire.CodeWorkspaceUnavailable, "%v", err)
	if r.handshake.isPending() {
		r.handshake.failInitialize(editorErr)
		r.stop(err)
		return
	}
	r.logger.Warn("Stopped reconnecting until the editor's next request", "cause", err)
	r.calls.failMatchingCalls(isEditorRequest, editorErr)
	r.sync.handleOutage(err)
}
