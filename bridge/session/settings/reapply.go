package settings

import (
	"bytes"
	"cmp"
	"context"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

// ApplyDefaultMode puts a session in which no client has selected a mode into Config.DefaultMode, and
// returns the mode in effect. If that differs from previousMode, it logs the change as inherited.
func (s *Settings) ApplyDefaultMode(ctx context.Context, caller Caller, previousMode string) (mode string, err error) {
	log, state, defaultMode := s.config.Journal, s.State(), s.config.DefaultMode
	if mode, _ = GetModeAndModel(state); log.State.Selection().Mode != "" {
		return mode, nil
	}
	if defaultMode != "" && defaultMode != wire.ModeDefault && defaultMode != mode {
		var change Change
		if err = validateMode(state.Modes, defaultMode); err == nil {
			change, err = s.sendModeRequest(ctx, caller, state, defaultMode)
		}
		if err != nil {
			return "", wire.Errorf(wire.CodeAgentError,
				"the agent started the session in mode %q, not the configured mode %q (--approval-mode or spec.agent.approvalMode): %v", mode, defaultMode, err)
		}
		s.applyWithoutLogging(change)
		mode = defaultMode
	}
	if previousMode != "" && mode != previousMode {
		log.Append(wire.NewEvent(wire.EventApprovalModeChanged,
			wire.ApprovalModeChanged{SessionID: log.SessionID, Previous: previousMode, Next: mode, Inherited: true}))
	}
	return mode, nil
}

func (s *Settings) applyWithoutLogging(change Change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = applyChange(s.state, change)
}

// Reapply sends the session's selected settings to an agent that has just restored the session.
// If the agent rejects the model or the mode, the value in effect is logged as a change. For the
// mode, Reapply also calls onModeRejected, because no waiting prompt may run in another mode.
// The returned error is a failure to reach the agent.
func (s *Settings) Reapply(ctx context.Context, caller Caller, onModeRejected func(cause error)) error {
	log := s.config.Journal
	state, selection := s.State(), log.State.Selection()
	mode, model := GetModeAndModel(state)

	var callErr error
	handleResponse := func(change Change, err error) (isRejected bool) {
		switch {
		case err == nil:
			s.applyWithoutLogging(change)
		case agent.GetRPCCode(err) == 0:
			callErr = cmp.Or(callErr, err)
		default:
			log.Logger.Warn("The agent rejected a setting of the restored session", "error", err)
			return true
		}
		return false
	}
	if selection.Model != "" && selection.Model != model {
		if change, _, err := s.sendModelRequest(ctx, caller, state, selection.Model); handleResponse(change, err) {
			log.Append(wire.NewEvent(wire.EventModelSwitched, wire.ModelSwitched{SessionID: log.SessionID, ModelID: model}))
		}
	}
	if selection.Mode != "" && selection.Mode != mode {
		if change, err := s.sendModeRequest(ctx, caller, state, selection.Mode); handleResponse(change, err) {
			log.Append(wire.NewEvent(wire.EventApprovalModeChanged, wire.ApprovalModeChanged{SessionID: log.SessionID, Previous: selection.Mode, Next: mode}))
			onModeRejected(wire.Errorf(wire.CodeAgentError,
				"the prompt was not run: the agent rejected the session's mode %q (%v), and the session is now in %q", selection.Mode, err, mode))
		}
	}
	for _, option := range s.State().ConfigOptions {
		if value := selection.Options[option.ID]; value != nil && !bytes.Equal(value, option.CurrentValue) {
			_, options, err := s.sendRequest(ctx, caller, wire.SetConfigOption.Method, map[string]any{"configId": option.ID, "value": value})
			handleResponse(Change{Options: options}, err)
		}
	}
	return callErr
}
