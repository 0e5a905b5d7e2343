// Package settings holds a session's approval mode, model and configuration
// options. It changes them in the agent, logs each change, and applies them
// again when the session is restored.
package settings

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
)

// Caller sends a request about the session to the agent. agent.Session implements it.
type Caller interface {
	CallForObject(ctx context.Context, method string, members map[string]any) (wire.Object, error)
}

// Config holds the dependencies of a Settings.
type Config struct {
	Journal *journal.Journal
	Adapter agent.Adapter
	// Audit receives the changes of mode that the agent reports. It may be nil.
	Audit *audit.Log
	// DefaultMode is the mode of a session in which no client has selected a mode.
	// If it is empty or wire.ModeDefault, the agent chooses.
	DefaultMode string
	// RunInAgent runs operation after all earlier operations, while a running agent has the session.
	RunInAgent func(ctx context.Context, operation func(context.Context, Caller) error) error
}

// Settings is a session's settings. Its methods may be called concurrently.
type Settings struct {
	config Config

	mu    sync.Mutex
	state wire.SessionState
	// pendingMethod is the method of the settings request that the agent has not answered yet, or "".
	pendingMethod string
}

// New returns the settings of a session that no agent has started yet.
func New(config Config) *Settings { return &Settings{config: config} }

// State returns the current modes, models and options. The result is read-only.
func (s *Settings) State() wire.SessionState {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// Reset replaces the state with the state in which the agent has started the session.
func (s *Settings) Reset(state wire.SessionState) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = state
}

// HandleAgentChange applies a change that the agent has reported. requester sent the running slash command, if there is one.
func (s *Settings) HandleAgentChange(change Change, requester wire.Identity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	caller := wire.Caller{Identity: requester}
	previousMode, _ := GetModeAndModel(s.state)
	// Ignore the echo of a pending request, whose caller logs the change. The
	// response to session/set_config_option contains all settings.
	switch s.pendingMethod {
	case "":
		s.commitChangeLocked(change, caller)
	case wire.MethodSetMode:
		s.commitChangeLocked(Change{Model: change.Model}, caller)
	case wire.SetModel.Method:
		s.commitChangeLocked(Change{Mode: change.Mode}, caller)
	}
	if mode, _ := GetModeAndModel(s.state); mode != previousMode {
		details := map[string]any{"session": s.config.Journal.SessionID, "mode": mode}
		s.config.Audit.Write(audit.Record{Caller: caller, Action: "agentModeChange", Outcome: audit.Succeeded, Details: details})
	}
}

// SetMode switches the approval mode. If the agent accepts mode, SetMode calls persist, unless it is nil.
func (s *Settings) SetMode(ctx context.Context, mode string, persist func(mode string) error) (previousMode string, err error) {
	var persistErr error
	_, err = s.runChange(ctx, func(ctx context.Context, caller Caller, state wire.SessionState) (Change, error) {
		if err := validateMode(state.Modes, mode); err != nil {
			return Change{}, err
		}
		previousMode, _ = GetModeAndModel(state)
		change, err := s.sendModeRequest(ctx, caller, state, mode)
		if err == nil && persist != nil {
			persistErr = persist(mode)
			change.isPersisted = persistErr == nil
		}
		return change, err
	})
	return previousMode, cmp.Or(err, persistErr)
}

func validateMode(modes *wire.Modes, mode string) error {
	if modes == nil {
		return nil
	}
	var allowed []string
	for _, available := range modes.Available {
		allowed = append(allowed, available.ID)
	}
	if slices.Contains(allowed, mode) {
		return nil
	}
	return wire.Errorf(wire.CodeInvalidApprovalMode, "the mode must be one of %s, not %.40q", strings.Join(allowed, ", "), mode).With("allowed", allowed)
}

// SetModel switches the model, and returns the agent's result.
func (s *Settings) SetModel(ctx context.Context, model string) (result wire.Object, err error) {
	_, err = s.runChange(ctx, func(ctx context.Context, caller Caller, state wire.SessionState) (change Change, err error) {
		change, result, err = s.sendModelRequest(ctx, caller, state, model)
		if agent.GetRPCCode(err) == 0 {
			return change, err
		}
		log := s.config.Journal
		failure := wire.ModelSwitchFailed{SessionID: log.SessionID, RequestedModelID: model, Error: err.Error()}
		log.Append(journal.NewEvent(wire.EventModelSwitchFailed, failure, "", wire.CallerFrom(ctx).ClientID))
		if state.Models != nil && !slices.ContainsFunc(state.Models.Available, func(available wire.Model) bool { return available.ID == model }) {
			return change, wire.Errorf(wire.CodeInvalidModel, "the agent has no model %.100q: %v", model, err).With("field", "modelId")
		}
		return change, err
	})
	return result, err
}

// SetOption sets one configuration option, and returns all options.
func (s *Settings) SetOption(ctx context.Context, params *wire.SetConfigOptionParams) ([]wire.ConfigOption, error) {
	members := map[string]any{"configId": params.ConfigID, "value": params.Value}
	for name, value := range params.Unknown {
		members[name] = value
	}
	state, err := s.runChange(ctx, func(ctx context.Context, caller Caller, state wire.SessionState) (Change, error) {
		_, options, err := s.sendRequest(ctx, caller, wire.SetConfigOption.Method, members)
		modeOptionID, _ := findOption(state.ConfigOptions, wire.CategoryMode)
		return Change{Options: options, isModeSelected: params.ConfigID == modeOptionID}, err
	})
	return state.ConfigOptions, err
}

// runChange runs send in the agent's operation order, commits the change that it returns, and returns the new state.
func (s *Settings) runChange(ctx context.Context, send func(context.Context, Caller, wire.SessionState) (Change, error)) (state wire.SessionState, err error) {
	err = s.config.RunInAgent(ctx, func(ctx context.Context, caller Caller) error {
		change, err := send(ctx, caller, s.State())
		if err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.commitChangeLocked(change, wire.CallerFrom(ctx))
			state = s.state
			if change.isModeSelected {
				mode, _ := GetModeAndModel(state)
				audit.AddDetail(ctx, "mode", cmp.Or(mode, change.Mode))
			}
		}
		return err
	})
	return state, err
}

// commitChangeLocked applies change, and logs one event for each setting that differs.
func (s *Settings) commitChangeLocked(change Change, originator wire.Caller) {
	log, previous := s.config.Journal, s.state
	s.state = applyChange(previous, change)
	previousMode, previousModel := GetModeAndModel(previous)
	mode, model := GetModeAndModel(s.state)
	if mode = cmp.Or(mode, change.Mode); mode != previousMode || change.isPersisted || change.isModeSelected && mode != log.State.Selection().Mode {
		payload := wire.ApprovalModeChanged{SessionID: log.SessionID, Previous: previousMode, Next: mode, Persisted: change.isPersisted, Actor: originator.Actor}
		log.Append(journal.NewEvent(wire.EventApprovalModeChanged, payload, "", originator.ClientID))
	}
	if model = cmp.Or(model, change.Model); model != previousModel {
		payload := wire.ModelSwitched{SessionID: log.SessionID, ModelID: model, Actor: originator.Actor}
		log.Append(journal.NewEvent(wire.EventModelSwitched, payload, "", originator.ClientID))
	}
	if !bytes.Equal(wire.MustMarshal(previous.ConfigOptions), wire.MustMarshal(s.state.ConfigOptions)) {
		payload := wire.ConfigOptions{SessionID: log.SessionID, ConfigOptions: s.state.ConfigOptions}
		log.Append(journal.NewEvent(wire.EventConfigOptionsChanged, payload, "", originator.ClientID))
	}
}

// sendModeRequest switches the mode with the method that the agent supports.
func (s *Settings) sendModeRequest(ctx context.Context, caller Caller, state wire.SessionState, mode string) (Change, error) {
	method, members := wire.MethodSetMode, map[string]any{"modeId": mode}
	if optionID, _ := findOption(state.ConfigOptions, wire.CategoryMode); state.Modes == nil && optionID != "" {
		method, members = wire.SetConfigOption.Method, map[string]any{"configId": optionID, "value": mode}
	}
	_, options, err := s.sendRequest(ctx, caller, method, members)
	return Change{Mode: mode, Options: options, isModeSelected: true}, err
}

// sendModelRequest switches the model with the method that the agent supports.
func (s *Settings) sendModelRequest(ctx context.Context, caller Caller, state wire.SessionState, model string) (Change, wire.Object, error) {
	method, members := wire.SetModel.Method, map[string]any{"modelId": model}
	if optionID, _ := findOption(state.ConfigOptions, wire.CategoryModel); state.Models == nil && optionID != "" {
		method, members = wire.SetConfigOption.Method, map[string]any{"configId": optionID, "value": model}
	} else if meta := s.config.Adapter.BuildSetModelMeta(); meta != nil {
		members["_meta"] = meta
	}
	result, options, err := s.sendRequest(ctx, caller, method, members)
	return Change{Model: model, Options: options}, result, err
}

// sendRequest sends a settings request, and returns the result and the options in it.
func (s *Settings) sendRequest(ctx context.Context, caller Caller, method string, members map[string]any) (wire.Object, []wire.ConfigOption, error) {
	s.setPendingMethod(method)
	defer s.setPendingMethod("")
	result, err := caller.CallForObject(ctx, method, members)
	var options []wire.ConfigOption
	_ = wire.Unmarshal(result["configOptions"], &options) // Only session/set_config_option returns options.
	return result, options, err
}

func (s *Settings) setPendingMethod(method string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pendingMethod = method
}
