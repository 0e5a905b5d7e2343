package subagents

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/text"
)

// The validation in this file matches the conditions under which Qwen Code loads a subagent.

const (
	nameRule       = "must be 2 to 50 letters, digits, - and _"
	minPromptRunes = 10
)

// frontMatterKeys lists the keys that a request can set, in the order of a new file.
var frontMatterKeys = [...]string{
	"name", "description", "tools", "disallowedTools", "model", "runConfig", "color",
	"approvalMode", "background", "permissionMode", "maxTurns", "mcpServers", "hooks",
}

func getAllowedValues(key string) []string {
	switch key {
	case "color":
		return []string{"auto", "red", "blue", "green", "yellow", "purple", "orange", "pink", "cyan"}
	case "approvalMode":
		return append(wire.ApprovalModes(), "bubble")
	case "permissionMode":
		return []string{"acceptEdits", "auto", "bypassPermissions", "default", "dontAsk", "plan"}
	}
	return nil
}

func newConfigError(format string, args ...any) *wire.Error {
	return wire.Errorf(wire.CodeInvalidConfig, format, args...)
}

func isValidName(name string) bool {
	isForbidden := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) && r != '-' && r != '_' }
	length := utf8.RuneCountInString(name)
	return length >= 2 && length <= 50 && !strings.ContainsFunc(name, isForbidden)
}

func validateNewName(name string) error {
	if !isValidName(name) || strings.Trim(name, "-_") != name {
		return newConfigError("name %s, with a letter or digit at each end", nameRule).With("field", "name").
			With("name", fmt.Sprintf("%.100s", name))
	}
	reserved := []string{"self", "system", "user", "model", "tool", "config", "default", "main"}
	for _, builtin := range listBuiltins() {
		reserved = append(reserved, strings.ToLower(builtin.Name))
	}
	if slices.Contains(reserved, strings.ToLower(name)) {
		return newConfigError("the name %q is reserved by Qwen Code", name).With("field", "name").With("name", name)
	}
	return nil
}

// applyRequest sets the fields of a create or update request, whose JSON member names equal the
// front matter keys.
func (d *document) applyRequest(request any) error {
	var members map[string]any
	if err := wire.Unmarshal(wire.MustMarshal(request), &members); err != nil {
		return err
	}
	prompt, anySet := members["systemPrompt"].(string)
	if anySet {
		if prompt = strings.TrimSpace(text.ConvertToLF(prompt)); utf8.RuneCountInString(prompt) < minPromptRunes {
			return newConfigError("systemPrompt must have at least %d characters", minPromptRunes).With("field", "systemPrompt")
		}
		if prompt != d.getPrompt() {
			d.closing, d.body = fence+"\n", "\n"+prompt+"\n"
		}
	}
	for _, key := range frontMatterKeys {
		value, set := members[key]
		if !set {
			continue
		}
		if violation := describeViolation(key, value); violation != "" {
			return newConfigError("%s %s", key, violation).With("field", key)
		}
		if err := d.setField(key, convertEmptyToNil(value)); err != nil {
			return newConfigError("%v", err).With("field", key)
		}
		anySet = true
	}
	if !anySet {
		return wire.Errorf(wire.CodeInvalidConfig, "an update must set systemPrompt or one of %s", strings.Join(frontMatterKeys[1:], ", ")).
			WithRPCCode(wire.RPCInvalidParams)
	}
	return nil
}

func describeViolation(key string, value any) string {
	switch value := value.(type) {
	case string:
		if allowed := getAllowedValues(key); allowed != nil && !slices.Contains(allowed, value) {
			return "must be one of " + strings.Join(allowed, ", ")
		} else if strings.TrimSpace(value) == "" {
			return "must not be blank"
		}
	case float64:
		if value < 1 {
			return "must be at least 1"
		}
	case []any:
		if slices.ContainsFunc(value, func(item any) bool { return describeViolation("", item) != "" }) {
			return "must not contain a blank name"
		}
	case map[string]any:
		for _, member := range value {
			_, isObject := member.(map[string]any)
			_, isArray := member.([]any)
			switch number, _ := member.(float64); {
			case key == "mcpServers" && !isObject:
				return "must contain an object for each server"
			case key == "hooks" && !isArray:
				return "must contain an array for each event"
			case key == "runConfig" && number <= 0:
				return "must contain numbers above 0"
			}
		}
	}
	return ""
}

func convertEmptyToNil(value any) any {
	list, isList := value.([]any)
	object, isObject := value.(map[string]any)
	if (isList || isObject) && len(list)+len(object) == 0 {
		return nil
	}
	return value
}

func (d *document) getPrompt() string { return strings.TrimSpace(text.ConvertToLF(d.body)) }

// buildSubagent interprets the document as the agent does: an optional key of the wrong type is ignored.
func (d *document) buildSubagent(level, path string) (*wire.Subagent, error) {
	fields := d.decodeFields()
	agent := &wire.Subagent{
		Kind: "agent", Name: formatScalar(fields["name"]), Description: formatScalar(fields["description"]),
		Level: level, FilePath: path, SystemPrompt: new(d.getPrompt()),
	}
	if !isValidName(agent.Name) {
		return nil, newConfigError("%s: the name in its front matter %s", path, nameRule)
	}
	if agent.Description == "" {
		return nil, newConfigError("%s: its front matter has no description", path)
	}
	agent.Tools, agent.DisallowedTools = parseNameList(fields["tools"]), parseNameList(fields["disallowedTools"])
	agent.HasTools = len(agent.Tools) > 0
	agent.Model, agent.Color = formatScalar(fields["model"]), formatScalar(fields["color"])
	agent.ApprovalMode, agent.PermissionMode = formatScalar(fields["approvalMode"]), formatScalar(fields["permissionMode"])
	agent.MaxTurns, _ = strconv.Atoi(formatScalar(fields["maxTurns"]))
	if background := formatScalar(fields["background"]); background == "true" || background == "false" {
		agent.Background = new(background == "true")
	}
	agent.RunConfig, _ = fields["runConfig"].(map[string]any)
	agent.MCPServers, _ = fields["mcpServers"].(map[string]any)
	agent.Hooks, _ = fields["hooks"].(map[string]any)
	agent.MCPServerNames, agent.HookEvents = slices.Sorted(maps.Keys(agent.MCPServers)), slices.Sorted(maps.Keys(agent.Hooks))
	return agent, nil
}

func formatScalar(value any) string {
	switch value.(type) {
	case string, float64, bool:
		return buildNode(value).Value
	}
	return ""
}

// parseNameList accepts a list or a comma-separated string.
func parseNameList(value any) (found []string) {
	items, _ := value.([]any)
	if joined, ok := value.(string); ok {
		for name := range strings.SplitSeq(joined, ",") {
			items = append(items, name)
		}
	}
	for _, item := range items {
		if name := strings.TrimSpace(formatScalar(item)); name != "" {
			found = append(found, name)
		}
	}
	return found
}
