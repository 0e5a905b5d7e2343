package fakeagent

import (
	"bufio"
	"context"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"sync"
	"sync/atomic"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// Options select the agent's capabilities. The zero value supports session/resume, session/load and
// session/close, and uses _meta["qwen-code/sessionId"] as a new session's ID if present.
type Options struct {
	NoResume, NoLoad, NoClose bool
	// AssignsSessionIDs makes the agent ignore a requested session ID.
	AssignsSessionIDs bool
	// EarlyUpdateCount is the number of chunks, tagged "early", sent before session/new is answered.
	EarlyUpdateCount int
	// StateDir, if set, is the directory in which prompts persist across restarts.
	StateDir string
}

// ExitError is the error of an agent that ran @crash.
type ExitError struct{ Status int }

func (e *ExitError) Error() string { return fmt.Sprintf("exit status %d", e.Status) }

// Serve runs an agent until in reaches EOF, when it returns nil, or until the agent crashes.
func Serve(in io.Reader, out io.Writer, opts Options) error {
	return newProcess(out, opts, &sharedState{stateDir: opts.StateDir}).serveRequests(in)
}

// process is one run of the agent.
type process struct {
	opts     Options
	state    *sharedState
	lifetime context.Context // Cancelled when the simulated process exits.
	exit     context.CancelCauseFunc

	isSuspended atomic.Bool // Set by Agent.Freeze.

	writeMu sync.Mutex
	out     io.Writer

	mu           sync.Mutex
	sessions     map[string]*session
	pendingCalls map[string]chan *jsonrpc.Frame
	nextCallID   int
	frozen       bool
}

func newProcess(out io.Writer, opts Options, state *sharedState) *process {
	p := &process{opts: opts, state: state, out: out, sessions: map[string]*session{}, pendingCalls: map[string]chan *jsonrpc.Frame{}}
	p.lifetime, p.exit = context.WithCancelCause(context.Background())
	return p
}

func (p *process) serveRequests(in io.Reader) error {
	go func() {
		lines := bufio.NewScanner(in)
		lines.Buffer(nil, math.MaxInt)
		var scanner jsonrpc.Scanner
		for lines.Scan() {
			if p.isFrozen() {
				return
			}
			if frame, err := scanner.Scan(lines.Bytes()); err == nil {
				p.dispatchFrame(frame.Clone())
			}
		}
		p.exit(io.EOF)
	}()
	<-p.lifetime.Done()
	if err := context.Cause(p.lifetime); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func (p *process) isFrozen() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.frozen || p.isSuspended.Load()
}

// dispatchFrame never writes, so that the agent keeps reading even if its client does not.
func (p *process) dispatchFrame(f *jsonrpc.Frame) {
	p.state.recordFrame(f)
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.sessions[f.SessionID]
	switch {
	case f.IsResponse():
		if reply := p.pendingCalls[string(f.ID)]; reply != nil {
			delete(p.pendingCalls, string(f.ID))
			reply <- f
		}
	case f.Method == "session/cancel" && s != nil:
		s.abort(errCancelled)
	case f.Method == "session/prompt" && s != nil:
		go p.handlePrompt(s.beginTurn(p.lifetime), s, f)
	case f.ID != nil:
		go func() {
			result, err := p.handleRequest(f, s)
			p.sendReply(f.ID, result, err)
		}()
	}
}

func (p *process) writeLines(lines []byte) {
	if p.isSuspended.Load() {
		<-p.lifetime.Done()
	}
	p.writeMu.Lock()
	defer p.writeMu.Unlock()
	if p.lifetime.Err() != nil {
		return
	}
	if _, err := p.out.Write(lines); err != nil {
		p.exit(err)
	}
}

func (p *process) sendReply(id jsontext.Value, result any, err error) {
	p.writeLines(append(jsonrpc.AppendReply(nil, id, result, err), '\n'))
}

// sendRequest sends a request, and returns a channel that receives the response.
func (p *process) sendRequest(method string, params any) <-chan *jsonrpc.Frame {
	reply := make(chan *jsonrpc.Frame, 1)
	p.mu.Lock()
	id := strconv.Itoa(p.nextCallID)
	p.nextCallID++
	p.pendingCalls[id] = reply
	p.mu.Unlock()
	p.writeLines(append(jsonrpc.AppendRequest(nil, jsontext.Value(id), method, wire.MustMarshal(params)), '\n'))
	return reply
}

func newRPCError(code int, format string, args ...any) error {
	return &wire.Error{RPCCode: code, Message: fmt.Sprintf(format, args...)}
}
