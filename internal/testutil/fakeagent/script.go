package fakeagent

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// cutDirective splits script around its first directive: an @ and lowercase letters, at the start
// or after whitespace.
func cutDirective(script string) (before, directive, after string) {
	for offset := 0; ; offset++ {
		i := strings.IndexByte(script[offset:], '@')
		if i < 0 {
			return script, "", ""
		}
		offset += i
		after = strings.TrimLeft(script[offset+1:], "abcdefghijklmnopqrstuvwxyz")
		if directive = script[offset+1 : len(script)-len(after)]; directive != "" && (offset == 0 || script[offset-1] <= ' ') {
			return script[:offset], directive, after
		}
	}
}

// runScript executes the directives of script. A directive's arguments extend to the next directive
// or the end of the line.
func (t *turn) runScript(script string) error {
	_, next, after := cutDirective(script)
	if next == "" {
		t.queueAgentText("echo: " + script)
	}
	for directive := next; directive != ""; directive = next {
		if directive == "later" {
			t.deferredScript = after
			break
		}
		var rest string
		rest, next, after = cutDirective(after)
		line, _, _ := strings.Cut(rest, "\n")
		if err := cmp.Or(context.Cause(t.ctx), t.state.getModelError()); err != nil {
			return err
		}
		if err := t.runDirective(directive, strings.TrimSpace(line)); err != nil {
			return err
		}
	}
	return nil
}

func (t *turn) runDirective(directive, args string) error {
	first, rest, _ := strings.Cut(args, " ")
	number, _ := strconv.Atoi(first) // Arguments are optional, and prose may follow.
	switch directive {
	case "nop":
	case "say":
		t.queueAgentText(args)
	case "tag":
		t.tag, t.chunkCount = first, 0
	case "chunks":
		second, _, _ := strings.Cut(rest, " ")
		interval, _ := time.ParseDuration(second)
		return t.queueNumberedChunks(number, interval)
	case "size":
		t.queueAgentText(strings.Repeat("x", number))
		t.flushOutput()
	case "ask":
		return t.requestPermissions(max(number, 1))
	case "wait":
		return t.waitForGate(first)
	case "release":
		t.state.openGate(first)
	case "sleep":
		pause, _ := time.ParseDuration(first)
		return t.sleep(pause)
	case "hang":
		t.flushOutput()
		<-t.lifetime.Done()
	case "freeze":
		t.mu.Lock()
		defer t.mu.Unlock()
		t.frozen = true
	case "fail":
		return newRPCError(wire.RPCInternalError, "%s", cmp.Or(args, "failure requested by @fail"))
	case "crash":
		t.flushOutput()
		t.exit(&ExitError{Status: cmp.Or(number, 3)})
	case "garbage":
		t.buf = append(t.buf, "not JSON\n\n{\"jsonrpc\":\"2.0\",\"method\":\n\xff\xfe\x00\n[1,2]\n{\"jsonrpc\":\"2.0\",\"id\":\"nobody\",\"result\":{}}\n"...)
	case "raw":
		t.buf = append(append(t.buf, strings.ReplaceAll(args, "$SESSION", t.session.id)...), '\n')
	case "update":
		return t.sendMessage(wire.MethodUpdate, `{"update":`+args+`}`, false)
	case "notify", "call":
		return t.sendMessage(first, cmp.Or(rest, "{}"), directive == "call")
	case "model":
		return t.callModel(first == "retry")
	case "spawn":
		return t.spawnChild()
	case "pid":
		t.queueAgentText(fmt.Sprint("pid: ", os.Getpid()))
	case "status":
		mode, model := t.getModeAndModel(t.session)
		t.queueAgentText(fmt.Sprintf("mode=%s model=%s turns=%d", mode, model, t.earlierPromptCount))
	default:
		return newRPCError(wire.RPCInvalidParams, "unknown directive @%s", directive)
	}
	return nil
}

func (t *turn) requestPermissions(n int) error {
	t.flushOutput()
	replies := make([]<-chan *jsonrpc.Frame, n)
	for i := range replies {
		replies[i] = t.sendRequest(wire.MethodRequestPermission, wire.PermissionRequest{
			SessionID: t.session.id,
			ToolCall:  wire.MustMarshal(object{"toolCallId": uuid.New().String(), "title": "Run the script", "kind": "execute", "status": "pending"}),
			Options: []wire.PermissionOption{
				{OptionID: "always", Name: "Always allow", Kind: "allow_always"},
				{OptionID: "allow", Name: "Allow", Kind: "allow_once"},
				{OptionID: "reject", Name: "Reject", Kind: "reject_once"},
			},
		})
	}
	for _, reply := range replies {
		f, err := t.waitForReply(reply)
		if err != nil {
			return err
		}
		var ballot wire.Ballot
		_ = wire.Unmarshal(f.Result, &ballot) // An error counts as no option.
		t.queueAgentText("permission: " + cmp.Or(ballot.Outcome.OptionID, wire.OutcomeCancelled))
		t.flushOutput()
	}
	return nil
}

func (t *turn) waitForGate(gate string) error {
	t.flushOutput()
	for filepath.IsAbs(gate) {
		if _, err := os.Stat(gate); err == nil {
			return nil
		}
		if err := t.sleep(5 * time.Millisecond); err != nil {
			return err
		}
	}
	select {
	case <-t.state.getGate(gate):
	case <-t.ctx.Done():
	}
	return context.Cause(t.ctx)
}

func (t *turn) sendMessage(method, encoded string, expectsReply bool) error {
	var params wire.Object
	if err := wire.Unmarshal(jsontext.Value(encoded), &params); err != nil || params == nil {
		return newRPCError(wire.RPCInvalidParams, "the params of %s must be a JSON object: %s", method, encoded)
	}
	if params["sessionId"] == nil {
		params["sessionId"] = wire.MustMarshal(t.session.id)
	}
	if !expectsReply {
		t.queueNotification(method, params)
		return nil
	}
	t.flushOutput()
	f, err := t.waitForReply(t.sendRequest(method, params))
	switch {
	case err != nil:
		return err
	case f.Error != nil:
		t.queueAgentText("error: " + string(f.Error))
	default:
		t.queueAgentText("result: " + string(f.Result))
	}
	return nil
}

// spawnChild starts a child outside the agent's process group, which keeps the agent's stdout open.
func (t *turn) spawnChild() error {
	child := exec.Command("sleep", "300")
	child.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if out, ok := t.out.(*os.File); ok {
		child.Stdout = out
	}
	if err := child.Start(); err != nil {
		return err
	}
	t.queueAgentText(fmt.Sprint("pid: ", child.Process.Pid))
	return child.Process.Release()
}
