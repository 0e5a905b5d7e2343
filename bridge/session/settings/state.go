package settings

import (
	"cmp"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
)

// Change is a change of a session's settings. An empty field is unchanged.
// The JSON members are those of the agent's notifications.
type Change struct {
	Mode    string              `json:"currentModeId"`
	Model   string              `json:"currentModelId"`
	Options []wire.ConfigOption `json:"configOptions"`

	// isModeSelected is true if a client requested the mode. The mode is then logged even
	// if it is unchanged, so that a restart with another default mode does not replace it.
	isModeSelected bool
	isPersisted    bool
}

// findOption returns the id and value of the option that mirrors the mode or the model.
func findOption(options []wire.ConfigOption, category string) (id, value string) {
	index := slices.IndexFunc(options, func(option wire.ConfigOption) bool { return journal.GetOptionCategory(option) == category })
	if index < 0 {
		return "", ""
	}
	_ = wire.Unmarshal(options[index].CurrentValue, &value) // Both options are of type select, whose value is a string.
	return options[index].ID, value
}

// GetModeAndModel returns the mode and model in state, which an agent reports as members of their own or as options.
func GetModeAndModel(state wire.SessionState) (mode, model string) {
	_, mode = findOption(state.ConfigOptions, wire.CategoryMode)
	_, model = findOption(state.ConfigOptions, wire.CategoryModel)
	if state.Modes != nil {
		mode = state.Modes.Current
	}
	if state.Models != nil {
		model = state.Models.Current
	}
	return mode, model
}

// applyChange returns a copy of state with change applied.
func applyChange(state wire.SessionState, change Change) wire.SessionState {
	if change.Options != nil {
		state.ConfigOptions = change.Options
		_, mode := findOption(change.Options, wire.CategoryMode)
		_, model := findOption(change.Options, wire.CategoryModel)
		change.Mode, change.Model = cmp.Or(change.Mode, mode), cmp.Or(change.Model, model)
	}
	if state.Modes != nil && change.Mode != "" {
		state.Modes = new(*state.Modes)
		state.Modes.Current = change.Mode
	}
	if state.Models != nil && change.Model != "" {
		state.Models = new(*state.Models)
		state.Models.Current = change.Model
	}
	valueByCategory := map[string]string{wire.CategoryMode: change.Mode, wire.CategoryModel: change.Model}
	state.ConfigOptions = slices.Clone(state.ConfigOptions)
	for i, option := range state.ConfigOptions {
		if value := valueByCategory[journal.GetOptionCategory(option)]; value != "" {
			state.ConfigOptions[i].CurrentValue = wire.MustMarshal(value)
		}
	}
	return state
}
