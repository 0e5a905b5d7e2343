package fakeagent

import (
	"context"
	"errors"
	"slices"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// The first element of each list is the default.
var (
	modes  = []string{"default", "plan", "auto-edit", "auto", "yolo"}
	models = []string{"small", "large"}
)

var (
	errCancelled = errors.New("cancelled")
	errOverlap   = newRPCError(wire.RPCInternalError, "aborted by a second prompt")
)

type object = map[string]any

// session is guarded by process.mu.
type session struct {
	id                 string
	settings           map[string]string // The mode and the model.
	abort              context.CancelCauseFunc
	context            []string // The prompts that the model would receive.
	hasRecordingFailed bool
}

func (s *session) beginTurn(ctx context.Context) context.Context {
	s.abort(errOverlap)
	ctx, s.abort = context.WithCancelCause(ctx)
	return ctx
}

// requestParams has the members of every request except a prompt.
type requestParams struct {
	ModeID   string `json:"modeId"`
	ModelID  string `json:"modelId"`
	ConfigID string `json:"configId"`
	Value    string `json:"value"`
	Meta     struct {
		SessionID string `json:"qwen-code/sessionId"`
	} `json:"_meta"`
}

// handleRequest returns the result of f. s is the open session that f refers to, or nil.
func (p *process) handleRequest(f *jsonrpc.Frame, s *session) (any, error) {
	var in requestParams
	if err := wire.Unmarshal(f.Params, &in); f.Params != nil && err != nil {
		return nil, newRPCError(wire.RPCInvalidParams, "%v", err)
	}
	switch method := f.Method; {
	case method == wire.MethodInitialize:
		return p.buildInitializeResult(), nil
	case method == "authenticate":
		return object{}, nil
	case method == "session/new":
		return p.createSession(in.Meta.SessionID)
	case method == "session/load" && !p.opts.NoLoad, method == "session/resume" && !p.opts.NoResume:
		return p.restoreSession(f.SessionID, s, method == "session/load")
	case method == "session/close" && !p.opts.NoClose:
		p.closeSession(f.SessionID)
		return object{}, nil
	case !slices.Contains([]string{"session/prompt", wire.MethodSetMode, "session/set_model", "session/set_config_option"}, method):
		return nil, newRPCError(wire.RPCMethodNotFound, "Method not found: %s", method)
	case s == nil:
		return nil, newRPCError(wire.RPCInternalError, "Session not found: %s", f.SessionID)
	case method == wire.MethodSetMode:
		return object{}, p.setOption(s, wire.CategoryMode, in.ModeID)
	case method == "session/set_model":
		return object{}, p.setOption(s, wire.CategoryModel, in.ModelID)
	}
	err := p.setOption(s, in.ConfigID, in.Value)
	return object{"configOptions": p.buildSessionState(s)["configOptions"]}, err
}

func (p *process) buildInitializeResult() object {
	optional := object{}
	if !p.opts.NoResume {
		optional["resume"] = object{}
	}
	if !p.opts.NoClose {
		optional["close"] = object{}
	}
	return object{
		"protocolVersion":   wire.ProtocolVersion,
		"agentInfo":         wire.Implementation{Name: "fake-agent", Version: "1.0.0"},
		"authMethods":       []object{},
		"agentCapabilities": object{"loadSession": !p.opts.NoLoad, "sessionCapabilities": optional},
		// Without this, `qwen serve` rejects the agent.
		"_meta": object{"qwen-code/external-tool-guard-ready": "required-v1"},
	}
}

func (p *process) createSession(id string) (any, error) {
	if id == "" || p.opts.AssignsSessionIDs {
		id = uuid.New().String()
	}
	if len(p.state.getPrompts(id)) > 0 {
		return nil, newRPCError(wire.RPCInvalidParams, "The session %s exists", id)
	}
	s := p.openSession(id)
	early := p.newTurn(p.lifetime, s)
	early.tag = "early"
	if err := early.queueNumberedChunks(p.opts.EarlyUpdateCount, 0); err != nil {
		return nil, err
	}
	early.flushOutput()
	state := p.buildSessionState(s)
	state["sessionId"] = id
	return state, nil
}

func (p *process) restoreSession(id string, s *session, replay bool) (any, error) {
	prompts := p.state.getPrompts(id)
	if s == nil && len(prompts) == 0 {
		return nil, newRPCError(wire.RPCResourceNotFound, "Resource not found: session:%s", id)
	}
	if s == nil {
		s = p.openSession(id)
	}
	if replay {
		history := p.newTurn(p.lifetime, s)
		for _, prompt := range prompts {
			history.queueTextChunk(wire.UpdateUserChunk, prompt)
			history.queueAgentText(ReplayedText)
		}
		history.flushOutput()
	}
	return p.buildSessionState(s), nil
}

// ReplayedText is the answer to each prompt in the history that session/load sends.
const ReplayedText = "replayed by the agent"

func (p *process) openSession(id string) *session {
	s := &session{id: id, context: p.state.getPrompts(id), abort: func(error) {}, settings: map[string]string{wire.CategoryMode: modes[0], wire.CategoryModel: models[0]}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sessions[id] = s
	return s
}

func (p *process) closeSession(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.sessions[id]; s != nil {
		s.abort(errCancelled)
		delete(p.sessions, id)
	}
}

func (p *process) setOption(s *session, name, value string) error {
	if !slices.Contains(map[string][]string{wire.CategoryMode: modes, wire.CategoryModel: models}[name], value) {
		return newRPCError(wire.RPCInvalidParams, "Unknown %s: %s", name, value)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.settings[name] = value
	return nil
}

func (p *process) getModeAndModel(s *session) (mode, model string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return s.settings[wire.CategoryMode], s.settings[wire.CategoryModel]
}

func (p *process) buildSessionState(s *session) object {
	mode, model := p.getModeAndModel(s)
	list := func(key string, ids []string) (items []object) {
		for _, id := range ids {
			items = append(items, object{key: id, "name": id})
		}
		return items
	}
	option := func(id, current string, values []string) object {
		return object{"id": id, "name": id, "category": id, "type": "select", "currentValue": current, "options": list("value", values)}
	}
	return object{
		"modes":         object{"currentModeId": mode, "availableModes": list("id", modes)},
		"models":        object{"currentModelId": model, "availableModels": list("modelId", models)},
		"configOptions": []object{option(wire.CategoryMode, mode, modes), option(wire.CategoryModel, model, models)},
	}
}
