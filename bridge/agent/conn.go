package agent

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
)

const (
	// envelopeBytes is an upper bound on the size of a request without its method and params.
	envelopeBytes = 128
	// exitTimeout is how long an agent whose pipe has closed may take to exit before it is killed.
	exitTimeout = 2 * time.Second
)

// Handler receives the agent's notifications and requests. All its methods run
// on the connection's reader goroutine, in the agent's order, and must not block.
type Handler interface {
	// HandleNotification may retain the values of frame until Flush.
	HandleNotification(conn *Conn, frame *jsonrpc.Frame)
	// Flush is called before a request or a response is handled, and before the next read.
	Flush()
	// HandleRequest owns frame, and responds with Conn.Reply.
	HandleRequest(conn *Conn, frame *jsonrpc.Frame)
	// HandleExit is the last call for conn.
	HandleExit(conn *Conn, cause error)
}

// Callback receives the response to a request, on the reader goroutine.
// result is valid until the callback returns.
type Callback func(result jsontext.Value, err error)

// Request is a request to the agent.
type Request struct {
	Method string
	// Params are the fragments of one JSON value.
	Params []jsontext.Value
	// Reservation is released when the request has been written to the agent or discarded.
	Reservation memlimit.Reservation
}

// Conn is a JSON-RPC connection to one agent process. Sending never blocks,
// and messages reach the agent in the order in which they were sent.
type Conn struct {
	// Info is the agent's response to initialize.
	Info wire.InitializeResult
	// Adapter translates the agent's extensions.
	Adapter Adapter

	channel   Channel
	handler   Handler
	logger    *slog.Logger
	outbox    *outbox
	watchdog  watchdog
	isExiting atomic.Bool
	done      chan struct{} // Closed after Handler.HandleExit and all callbacks have returned.
	exitCause error         // Set before done is closed.

	mu            sync.Mutex
	lastRequestID uint64
	callbacks     map[uint64]Callback // By request id.
}

func newConn(channel Channel, options SupervisorOptions) *Conn {
	c := &Conn{
		Adapter: options.Adapter, channel: channel, handler: options.Handler, logger: options.Logger,
		outbox: newOutbox(), watchdog: watchdog{probeTimeout: options.ProbeTimeout},
		done: make(chan struct{}), callbacks: map[uint64]Callback{},
	}
	go c.readMessages()
	go func() {
		if c.outbox.writeMessages(channel, c.done) != nil {
			c.terminateAgent()
		}
	}()
	return c
}

// HasExtensions reports whether the agent implements the extension methods of its Adapter.
func (c *Conn) HasExtensions() bool { return c.Adapter.HasExtensions(c) }

// HasSessionCapability reports whether the agent declared the optional session method name, such as "resume".
func (c *Conn) HasSessionCapability(name string) bool {
	return c.Info.AgentCapabilities.Session[name].Kind() == '{'
}

// IsAlive reports whether the agent has neither exited nor been signalled to exit.
func (c *Conn) IsAlive() bool { return !c.isExiting.Load() }

// SendRequest sends request without waiting. Unless it returns an error,
// callback runs later, at most once. After discard, callback is not started.
func (c *Conn) SendRequest(request Request, callback Callback) (discard func(), err error) {
	size := len(request.Method) + envelopeBytes
	for _, fragment := range request.Params {
		size += len(fragment)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastRequestID++
	id := c.lastRequestID
	frame := jsonrpc.AppendRequest(make([]byte, 0, size), strconv.AppendUint(nil, id, 10), request.Method, request.Params...)
	if err := c.outbox.enqueueMessage(outgoingMessage{frame, request.Reservation}); err != nil {
		return nil, err
	}
	c.callbacks[id] = callback
	return func() { c.takeCallback(id) }, nil
}

// Call sends a request and waits for its result.
func (c *Conn) Call(ctx context.Context, method string, params any) (jsontext.Value, error) {
	return c.CallWithCleanup(ctx, method, params, nil)
}

// CallWithCleanup is Call for a request that allocates something in the agent. If the request
// succeeds after ctx was cancelled, cleanup receives the result, in a goroutine of its own.
func (c *Conn) CallWithCleanup(ctx context.Context, method string, params any, cleanup func(result jsontext.Value)) (jsontext.Value, error) {
	encodedParams, err := wire.Marshal(params)
	if err != nil {
		return nil, err
	}
	type response struct {
		result jsontext.Value
		err    error
	}
	responses := make(chan response, 1)
	discard, err := c.SendRequest(Request{Method: method, Params: []jsontext.Value{encodedParams}}, func(result jsontext.Value, err error) {
		responses <- response{result.Clone(), err}
	})
	if err != nil {
		return nil, err
	}
	select {
	case received := <-responses:
		return received.result, received.err
	case <-ctx.Done():
	}
	if cleanup == nil {
		discard()
	} else {
		go func() {
			if late := <-responses; late.err == nil { // The agent's exit fails every request.
				cleanup(late.result)
			}
		}()
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		c.ProbeLiveness()
		return nil, wire.Errorf(wire.CodeAgentTimeout, "the agent did not answer %s in time", method)
	}
	return nil, ctx.Err()
}

// Notify sends a notification.
func (c *Conn) Notify(method string, params jsontext.Value) {
	c.sendFrame(jsonrpc.AppendRequest(nil, nil, method, params))
}

// Reply responds to the agent's request with the given id.
func (c *Conn) Reply(id jsontext.Value, result any, err error) {
	c.sendFrame(jsonrpc.AppendReply(nil, id, result, err))
}

func (c *Conn) sendFrame(frame []byte) {
	if err := c.outbox.enqueueMessage(outgoingMessage{frame: frame}); err != nil {
		c.logger.Debug("Dropped a message for the agent", "error", err)
	}
}

// stopAgent signals the agent to exit, and kills it when ctx is cancelled.
func (c *Conn) stopAgent(ctx context.Context) {
	c.isExiting.Store(true)
	c.channel.Stop(ctx)
}

// terminateAgent stops an agent that can no longer be used.
func (c *Conn) terminateAgent() {
	ctx, cancel := context.WithTimeout(context.Background(), exitTimeout)
	defer cancel()
	c.stopAgent(ctx)
}

func (c *Conn) readMessages() {
	defer c.handleExit()
	reader := jsonrpc.NewLineReader(c.channel, wire.MaxFrameBytes)
	var scanner jsonrpc.Scanner
	for {
		lines, err := reader.ReadLines()
		if errors.Is(err, jsonrpc.ErrLineTooLong) {
			c.rejectOversizedMessage(&scanner, lines)
			continue
		} else if err != nil {
			return
		}
		c.watchdog.hasReceivedOutput.Store(true)
		for line := range bytes.Lines(lines) {
			if line = bytes.TrimSpace(line); len(line) > 0 {
				c.dispatchLine(&scanner, line)
			}
		}
		c.handler.Flush()
	}
}

func (c *Conn) dispatchLine(scanner *jsonrpc.Scanner, line []byte) {
	frame, err := scanner.Scan(line)
	switch {
	case err != nil:
		c.logger.Warn("Skipped a line of agent output that is not JSON-RPC", "error", err, "prefix", string(line[:min(len(line), 200)]))
	case frame.ID == nil:
		c.handler.HandleNotification(c, frame)
	case frame.IsResponse():
		c.handler.Flush()
		c.handleResponse(frame)
	default:
		c.handler.Flush()
		c.handler.HandleRequest(c, frame.Clone())
	}
}

func (c *Conn) handleResponse(frame *jsonrpc.Frame) {
	switch callback := c.takeCallback(parseResponseID(frame)); {
	case callback == nil:
	case frame.Error.Kind() == '{', frame.Result == nil:
		callback(nil, parseError(frame.Error, c.Adapter))
	default:
		callback(frame.Result, nil)
	}
}

// parseResponseID returns zero, which no request has, for an id that is not a number.
func parseResponseID(response *jsonrpc.Frame) uint64 {
	id, _ := strconv.ParseUint(string(response.ID), 10, 64)
	return id
}

// takeCallback removes and returns the callback of a request, or nil.
func (c *Conn) takeCallback(requestID uint64) Callback {
	c.mu.Lock()
	defer c.mu.Unlock()
	callback := c.callbacks[requestID]
	delete(c.callbacks, requestID)
	return callback
}

func (c *Conn) handleExit() {
	c.terminateAgent()
	err := wire.Errorf(wire.CodeAgentDied, "%v", c.channel.Wait())
	if c.watchdog.isUnresponsive.Load() {
		err.Message = "stopped the agent because it was unresponsive: " + err.Message
	}
	c.mu.Lock()
	c.outbox.close(err)
	callbacks := c.callbacks
	c.callbacks = nil
	c.mu.Unlock()

	c.handler.HandleExit(c, err)
	for _, callback := range callbacks {
		callback(nil, err)
	}
	c.exitCause = err
	close(c.done)
}
