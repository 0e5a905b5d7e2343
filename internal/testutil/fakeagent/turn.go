package fakeagent

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"errors"
	"strconv"
	"strings"
	"time"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

const (
	// ChunkBytes is the length of a numbered chunk's text, given a short tag.
	ChunkBytes = 60
	// flushBytes is a pipe's usual capacity.
	flushBytes = 64 << 10
)

// Chunk is the parsed text of a numbered chunk.
type Chunk struct {
	Tag    string // "chunk" unless set by @tag.
	Number int    // From 1.
	SentAt time.Time
}

// ParseChunk reads a numbered chunk: "TAG NUMBER UNIX-NANOSECONDS ....\n".
func ParseChunk(text string) (c Chunk, ok bool) {
	tag, rest, _ := strings.Cut(text, " ")
	digits, rest, _ := strings.Cut(rest, " ")
	stamp, _, _ := strings.Cut(rest, " ")
	number, errNumber := strconv.Atoi(digits)
	nanos, errStamp := strconv.ParseInt(stamp, 10, 64)
	return Chunk{Tag: tag, Number: number, SentAt: time.Unix(0, nanos)}, errNumber == nil && errStamp == nil
}

// turn executes a script. It buffers its output until it has to wait.
type turn struct {
	*process
	ctx                context.Context // Cancelled when the turn is cancelled or the process exits.
	session            *session
	earlierPromptCount int
	tag                string
	chunkCount         int
	deferredScript     string
	buf                []byte
}

func (p *process) newTurn(ctx context.Context, s *session) *turn {
	return &turn{process: p, ctx: ctx, session: s, tag: "chunk"}
}

func (p *process) handlePrompt(ctx context.Context, s *session, f *jsonrpc.Frame) {
	var in struct {
		Prompt []wire.ContentBlock `json:"prompt"`
	}
	if err := wire.Unmarshal(f.Params, &in); err != nil {
		p.sendReply(f.ID, nil, newRPCError(wire.RPCInvalidParams, "%v", err))
		return
	}
	// The script is the last text block. Earlier blocks are context, which may quote directives.
	var preamble, script string
	for _, block := range in.Prompt {
		if block.Text != "" {
			preamble, script = preamble+script, block.Text
		}
	}

	t := p.newTurn(ctx, s)
	err := t.addToContext(preamble, script)
	if err == nil {
		err = t.runScript(script)
	}
	result := jsontext.Value(`{"stopReason":"end_turn"}`)
	if errors.Is(err, errCancelled) {
		result, err = jsontext.Value(`{"stopReason":"cancelled"}`), nil
	}
	t.buf = append(jsonrpc.AppendReply(t.buf, f.ID, result, err), '\n')
	t.flushOutput()
	if t.deferredScript != "" {
		p.runAgentInitiatedTurn(s, t.deferredScript)
	}
}

// addToContext appends a prompt to the session's context, and stores it unless recording has failed.
func (t *turn) addToContext(preamble, script string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.session
	t.earlierPromptCount = len(s.context)
	entry := t.state.recordModelRequest(s.context, preamble, script)
	s.context = append(s.context, entry)
	if !s.hasRecordingFailed && t.state.isStorageFull.Load() {
		s.hasRecordingFailed = true
		t.queueNotification(methodRecordingDegraded, object{"v": 1, "sessionId": s.id, "reason": "write_failed"})
	}
	if s.hasRecordingFailed {
		return nil
	}
	return t.state.storePrompt(s.id, entry)
}

// runAgentInitiatedTurn runs a turn without a prompt, as Qwen Code does when a background command ends.
func (p *process) runAgentInitiatedTurn(s *session, script string) {
	turnInfo := object{"sessionId": s.id, "source": "background_notification", "turnId": uuid.New().String()}
	for t := p.newTurn(p.lifetime, s); ; {
		reply, err := t.waitForReply(p.sendRequest("_qwencode/start_turn", turnInfo))
		if err != nil {
			return
		}
		if !bytes.Contains(reply.Result, []byte(`"accepted":false`)) {
			break
		}
		_ = t.sleep(20 * time.Millisecond) // The next waitForReply detects an exit.
	}
	p.mu.Lock()
	t := p.newTurn(s.beginTurn(p.lifetime), s)
	p.mu.Unlock()
	turnInfo["reason"] = wire.StopEndTurn
	if t.runScript(script) != nil {
		turnInfo["reason"] = wire.StopCancelled
	}
	t.queueNotification("_qwencode/end_turn", turnInfo)
	t.flushOutput()
}

func (t *turn) flushOutput() {
	if len(t.buf) > 0 {
		t.writeLines(t.buf)
		t.buf = t.buf[:0]
	}
}

func (t *turn) queueNotification(method string, params any) {
	t.buf = append(jsonrpc.AppendRequest(t.buf, nil, method, wire.MustMarshal(params)), '\n')
}

func (t *turn) queueAgentText(text string) { t.queueTextChunk(wire.UpdateAgentChunk, text) }

func (t *turn) queueTextChunk(kind, queueTextChunk string) {
	t.buf = append(wire.AppendString(t.appendChunkStart(t.buf, kind), queueTextChunk), chunkEnd...)
}

const chunkEnd = "}}}}\n"

func (t *turn) appendChunkStart(b []byte, kind string) []byte {
	b = wire.AppendString(append(b, `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":`...), t.session.id)
	b = append(append(b, `,"update":{"sessionUpdate":"`...), kind...)
	return append(b, `","content":{"type":"text","text":`...)
}

func (t *turn) queueNumberedChunks(n int, interval time.Duration) error {
	start := t.appendChunkStart(nil, wire.UpdateAgentChunk)
	textOffset := len(start) + 1
	start = wire.AppendString(start, t.tag+" ")
	start = start[:len(start)-1] // Remove the closing quote.
	padding := " " + strings.Repeat(".", ChunkBytes)
	for i := range n {
		if interval > 0 && i > 0 || len(t.buf) >= flushBytes {
			if err := t.sleep(interval); err != nil {
				return err
			}
		}
		t.chunkCount++
		from := len(t.buf) + textOffset
		t.buf = append(strconv.AppendInt(append(t.buf, start...), int64(t.chunkCount), 10), ' ')
		t.buf = strconv.AppendInt(t.buf, time.Now().UnixNano(), 10)
		t.buf = append(t.buf, padding[:max(1, ChunkBytes-1-(len(t.buf)-from))]...)
		t.buf = append(t.buf, `\n"`+chunkEnd...)
	}
	return nil
}

func (t *turn) sleep(d time.Duration) error {
	if t.flushOutput(); d > 0 {
		select {
		case <-time.After(d):
		case <-t.ctx.Done():
		}
	}
	return context.Cause(t.ctx)
}

func (t *turn) waitForReply(reply <-chan *jsonrpc.Frame) (*jsonrpc.Frame, error) {
	select {
	case f := <-reply:
		return f, nil
	case <-t.ctx.Done():
		return nil, context.Cause(t.ctx)
	}
}
