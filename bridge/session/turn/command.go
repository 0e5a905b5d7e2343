package turn

import (
	"context"
	"encoding/json/jsontext"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
)

// Command is a slash command that the daemon runs itself. It replaces the agent's command of that name.
type Command struct {
	// Name has no slash. InputHint describes the arguments.
	Name, Description, InputHint string
	// IsAdvertised reports whether clients are offered the command. It must not block.
	IsAdvertised func() bool
	// Run runs in a background goroutine, and returns the reply. An error fails the turn.
	Run func(ctx context.Context, info Info, args []string) (reply string, err error)
}

// findCommand returns the command that the first line of text invokes, or nil.
func (l hookList) findCommand(text string) (_ *Command, args []string) {
	line, isCommand := strings.CutPrefix(strings.TrimSpace(text), "/")
	if !isCommand {
		return nil, nil
	}
	line, _, _ = strings.Cut(line, "\n")
	name, arguments, _ := strings.Cut(strings.TrimSpace(line), " ")
	for i := range l {
		if index := slices.IndexFunc(l[i].Commands, func(command Command) bool { return command.Name == name }); index >= 0 {
			return &l[i].Commands[index], strings.Fields(arguments)
		}
	}
	return nil, nil
}

// IsDaemonCommand reports whether text invokes a command of hooks, so that it never reaches the agent.
func IsDaemonCommand(hooks []Hooks, text string) bool {
	command, _ := hookList(hooks).findCommand(text)
	return command != nil
}

// startCommand runs command as the turn t. It needs no agent.
func (r *runner) startCommand(t *Turn, info Info, command *Command, args []string) {
	info.Prompt = nil
	r.runInBackground(t, func(ctx context.Context) (string, error) { return command.Run(ctx, info, args) }, func(reply string) {
		update := wire.MustMarshal(map[string]any{"sessionUpdate": wire.UpdateAgentChunk, "content": wire.TextBlock(reply)})
		r.config.Journal.Append(journal.NewEvent(wire.EventSessionUpdate, wire.SessionUpdate{SessionID: info.SessionID, Update: update}, t.id, ""))
		r.finishTurn(t, wire.TurnEnd{StopReason: wire.StopEndTurn})
	})
}

// AdvertiseCommands adds the commands of hooks to the member availableCommands of list, and reports whether there are any.
func AdvertiseCommands(hooks []Hooks, list wire.Object) (isChanged bool) {
	const member = "availableCommands"
	var entries []jsontext.Value
	_ = wire.Unmarshal(list[member], &entries) // A malformed list counts as empty.
	for i := range hooks {
		for _, command := range hooks[i].Commands {
			if !command.IsAdvertised() {
				continue
			}
			entries = slices.DeleteFunc(entries, func(entry jsontext.Value) bool {
				var existing struct {
					Name string `json:"name"`
				}
				return wire.Unmarshal(entry, &existing) == nil && existing.Name == command.Name
			})
			entries = append(entries, wire.MustMarshal(map[string]any{
				"name": command.Name, "description": command.Description, "input": map[string]string{"hint": command.InputHint},
			}))
			list[member], isChanged = wire.MustMarshal(entries), true
		}
	}
	return isChanged
}

// AdvertiseCommandsInUpdate applies AdvertiseCommands to the params of an available_commands_update.
func (q *Queue) AdvertiseCommandsInUpdate(params jsontext.Value) jsontext.Value {
	var notification struct {
		Update  wire.Object `json:"update"`
		Unknown wire.Object `json:",embed"`
	}
	if wire.Unmarshal(params, &notification) != nil || notification.Update == nil || !AdvertiseCommands(q.config.Hooks, notification.Update) {
		return params
	}
	return wire.MustMarshal(notification)
}
