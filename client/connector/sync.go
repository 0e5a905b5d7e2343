package connector

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"slices"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/filesync/syncclient"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
	"qwenworkspace.dev/qwen-workspaces/internal/noticetext"
)

// maxEditPullDuration is the duration of a pull from which edits are pulled only at the end of their turn.
const maxEditPullDuration = time.Second

// waitNoticeDelay is how long a prompt waits for its push without a notice.
const waitNoticeDelay = 5 * time.Second

// syncManager decides when the checkouts of the editor's sessions are synced. With Options.Sync off, it is nil.
type syncManager struct {
	calls    *callTable
	upstream *upstream
	editor   *editorWriter
	// runLocked is that of promptManager.
	runLocked func(func())
	ctx       context.Context
	// goroutines holds the workers that have jobs.
	goroutines sync.WaitGroup

	// workers is keyed by the editor's working directory.
	workers map[string]*syncWorker
	// heldResponses holds, by session id, the functions that write the responses of prompts that wait for a pull.
	heldResponses map[string][]func()
}

func (m *syncManager) getWorker(s *session) *syncWorker {
	dir := s.paths.Local()
	if m.workers[dir] == nil {
		m.workers[dir] = &syncWorker{manager: m, dir: dir}
	}
	m.workers[dir].sessionID = s.id
	return m.workers[dir]
}

// handleOpen catches up with what the workspace has changed since the editor last ran.
func (m *syncManager) handleOpen(s *session) {
	if m != nil {
		m.getWorker(s).requestPull(false)
	}
}

// handleConnect catches up with what the workspace has changed during a disconnect.
func (m *syncManager) handleConnect() {
	if m != nil {
		for _, worker := range m.workers {
			worker.requestPull(false)
		}
	}
}

// handleOutage fails all jobs, so that none keeps a checkout locked or a response waiting.
func (m *syncManager) handleOutage(cause error) {
	if m != nil {
		for _, worker := range m.workers {
			worker.abortJobs(cause)
		}
	}
}

// preparePrompt makes c wait for a push, and its response for a pull. It runs /sync instead of sending it.
func (m *syncManager) preparePrompt(s *session, c *call) {
	if m == nil || s == nil {
		return
	}
	worker := m.getWorker(s)
	worker.messages.startPrompt()
	c.prompt.blockerCount++
	if run, isCommand := parseSyncCommand(c.params); isCommand {
		worker.addJob(&syncJob{sessionID: s.id, run: run, isCommand: true, onDone: func() {
			if m.calls.hasCall(func(other *call) bool { return other == c }) {
				m.calls.completeCall(c, endTurnResponse)
			}
		}})
		return
	}
	stopNotice := m.scheduleWaitNotice(s.id)
	worker.addJob(&syncJob{sessionID: s.id, run: (*syncclient.Client).PushChanges, onDone: func() {
		stopNotice()
		c.prompt.blockerCount--
	}})
	c.deferResponse = func(write func()) {
		if !c.sent && !c.delivery.MayHaveRun || !m.upstream.isConnected() {
			write()
			return
		}
		write = sync.OnceFunc(write)
		worker.lastPromptID, m.heldResponses[s.id] = c.promptID, append(m.heldResponses[s.id], write)
		job := newPullJob(s.id, true)
		job.onDone = func() {
			write()
			if held := m.heldResponses[s.id]; len(held) > 0 { // A session's jobs end in order.
				m.heldResponses[s.id] = held[1:]
			}
		}
		worker.addJob(job)
	}
}

// scheduleWaitNotice explains the delay of a prompt after waitNoticeDelay, unless stop is called under the relay's lock.
func (m *syncManager) scheduleWaitNotice(sessionID string) (stop func()) {
	isStopped := false
	timer := time.AfterFunc(waitNoticeDelay, func() {
		m.runLocked(func() {
			if !isStopped && m.ctx.Err() == nil && m.upstream.isConnected() { // An outage has its own messages.
				notice := wire.Notice{Level: wire.NoticeInfo, Message: "Waiting for the sync of your files, which follows the workspace's setup commands."}
				m.editor.writeAgentText(sessionID, noticetext.FormatMarkdown(notice))
			}
		})
	})
	return func() {
		isStopped = true
		timer.Stop()
	}
}

// releaseResponses writes a session's responses without waiting for their pulls, and reports whether there were any.
func (m *syncManager) releaseResponses(sessionID string) bool {
	if m == nil {
		return false
	}
	for _, write := range m.heldResponses[sessionID] {
		write()
	}
	return len(m.heldResponses[sessionID]) > 0
}

// handleChanges pulls after a turn or an undo, unless it is the prompt's that has been pulled for.
func (m *syncManager) handleChanges(s *session, data jsontext.Value) {
	if m == nil {
		return
	}
	worker := m.getWorker(s)
	if promptID := jsonedit.String(data, "promptId"); promptID == "" || promptID != worker.lastPromptID {
		worker.requestPull(true)
	}
}

// handleUpdate pulls after an edit, and returns params with /sync among the commands.
func (m *syncManager) handleUpdate(s *session, params jsontext.Value) jsontext.Value {
	switch {
	case m == nil:
	case bytes.Contains(params, []byte(`"availableCommands"`)):
		return jsonedit.Edit(params, addSyncCommand, "update", "availableCommands")
	case bytes.Contains(params, []byte(`"completed"`)) && isCompletedEdit(jsonedit.Get(params, "update")):
		if worker := m.getWorker(s); worker.lastPullDuration < maxEditPullDuration {
			worker.requestPull(false)
		}
	}
	return params
}

func isCompletedEdit(update jsontext.Value) bool {
	type content struct {
		Type string `json:"type"`
	}
	var toolCall struct {
		Kind    string    `json:"kind"`
		Status  string    `json:"status"`
		Content []content `json:"content"`
	}
	return wire.Unmarshal(update, &toolCall) == nil && toolCall.Status == "completed" &&
		(toolCall.Kind == "edit" || slices.Contains(toolCall.Content, content{Type: "diff"}))
}

// callDaemon implements syncclient.CallFunc. Like the editor's requests, the call is repeated after a disconnect.
func (m *syncManager) callDaemon(ctx context.Context, op *wire.Operation, params, result any) error {
	var response jsontext.Value
	done := make(chan error, 1)
	c := &call{method: op.Method, params: wire.MustMarshal(params)}
	c.handleResponse = func(result jsontext.Value, err error) {
		if isShutdownRejection(err) {
			m.calls.addRequest(c)
			m.upstream.requestDisconnect(err) // The call is resent to the next daemon.
			return
		}
		m.upstream.recordProgress()
		response = bytes.Clone(result)
		done <- err
	}
	m.runLocked(func() { m.calls.addRequest(c) })
	select {
	case err := <-done:
		if err != nil {
			return err
		}
		return wire.Unmarshal(response, result)
	case <-ctx.Done():
		m.runLocked(func() { m.calls.removeCall(c) })
		return context.Cause(ctx)
	}
}

// waitForWorkers returns when the jobs have noticed the end of m.ctx.
func (m *syncManager) waitForWorkers() {
	if m != nil {
		m.goroutines.Wait()
	}
}
