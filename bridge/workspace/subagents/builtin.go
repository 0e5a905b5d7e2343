package subagents

import "qwenworkspace.dev/qwen-workspaces/api/wire"

// listBuiltins returns the subagents that are part of Qwen Code 0.35.1, which has no
// method that lists them. Their prompts live in its code, and are reported empty.
func listBuiltins() []entry {
	newBuiltin := func(name, description string, options wire.SubagentOptions) entry {
		return entry{Subagent: wire.Subagent{
			Kind: "agent", Name: name, Description: description, Level: wire.LevelBuiltin, IsBuiltin: true,
			FilePath: "<builtin:" + name + ">", HasTools: options.Tools != nil, SystemPrompt: new(""), SubagentOptions: options,
		}}
	}
	return []entry{
		newBuiltin("general-purpose", "Researches a question or carries out a task of several steps.", wire.SubagentOptions{}),
		newBuiltin("Explore", "Searches the code base and reports what it finds.", wire.SubagentOptions{
			Tools: []string{"read_file", "grep_search", "glob", "run_shell_command", "web_fetch", "skill", "lsp"},
		}),
		newBuiltin("statusline-setup", "Sets up the status line of Qwen Code's terminal interface.", wire.SubagentOptions{
			Tools: []string{"read_file", "write_file", "edit"}, Color: "orange",
		}),
		newBuiltin("review-agent", "Does one part of a code review for the review skill.", wire.SubagentOptions{
			Tools: []string{"read_file", "grep_search", "glob", "run_shell_command", "write_file", "edit"},
		}),
		newBuiltin("claude-code", "Hands a task to Claude Code, if that is installed.", wire.SubagentOptions{Background: new(false)}),
		newBuiltin("codex", "Hands a task to the Codex CLI, if that is installed.", wire.SubagentOptions{Background: new(false)}),
	}
}
