package bridge

import (
	"context"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session"
)

// SettingsOperations changes a session's approval mode, model and options.
type SettingsOperations struct {
	manager *session.Manager
	// persistMode makes a mode the default of new sessions.
	persistMode func(mode string) error
}

// SetApprovalMode switches a session's approval mode.
func (o *SettingsOperations) SetApprovalMode(ctx context.Context, params *wire.SetApprovalModeParams) (*wire.ApprovalModeResult, error) {
	var persist func(string) error
	if params.Persist {
		persist = o.persistMode
	}
	return o.manager.Run(ctx, params.SessionID, func(s *session.Session) (*wire.ApprovalModeResult, error) {
		previousMode, err := s.Settings.SetMode(ctx, params.Mode, persist)
		return &wire.ApprovalModeResult{SessionID: s.ID(), Mode: params.Mode, Previous: previousMode, Persisted: params.Persist}, err
	})
}

// SetModel switches a session's model, and returns the agent's result.
func (o *SettingsOperations) SetModel(ctx context.Context, params *wire.SetModelParams) (*wire.Object, error) {
	return o.manager.Run(ctx, params.SessionID, func(s *session.Session) (*wire.Object, error) {
		result, err := s.Settings.SetModel(ctx, params.ModelID)
		return &result, err
	})
}

// SetConfigOption sets one of a session's configuration options.
func (o *SettingsOperations) SetConfigOption(ctx context.Context, params *wire.SetConfigOptionParams) (*wire.ConfigOptions, error) {
	return o.manager.Run(ctx, params.SessionID, func(s *session.Session) (*wire.ConfigOptions, error) {
		options, err := s.Settings.SetOption(ctx, params)
		return &wire.ConfigOptions{ConfigOptions: options}, err
	})
}
