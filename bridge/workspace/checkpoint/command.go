package checkpoint

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
)

// UndoCommandSyntax describes the arguments of /undo.
const UndoCommandSyntax = "[TURN] [--dry-run] [--force]"

// RunUndoCommand runs /undo with args in the session of requester, and returns the reply in Markdown.
func (m *Manager) RunUndoCommand(ctx context.Context, requester Turn, args []string) (string, error) {
	params := wire.UndoParams{TurnSelector: wire.TurnSelector{SessionID: requester.SessionID}}
	for _, arg := range args {
		switch number, err := strconv.Atoi(arg); {
		case arg == "--dry-run":
			params.DryRun = true
		case arg == "--force":
			params.Force = true
		case err == nil && number > 0 && params.Turn == 0:
			params.Turn = number
		default:
			return "", wire.Errorf(wire.CodeInvalidParams, "unexpected argument %.32q: the syntax is /undo %s", arg, UndoCommandSyntax)
		}
	}
	audit.AddDetail(ctx, "dryRun", params.DryRun)
	audit.AddDetail(ctx, "force", params.Force)
	result, err := m.Undo(ctx, &params, requester)
	if err != nil {
		return "", err
	}
	audit.AddDetail(ctx, "undoes", result.Undoes)
	audit.AddDetail(ctx, "fileCount", result.FileCount)
	return formatUndoReply(result, params.DryRun), nil
}

func formatUndoReply(result *wire.UndoResult, isDryRun bool) string {
	var lines []string
	for _, file := range result.Files {
		line := fmt.Sprintf("%-8s %s", file.Status, quoteIfNeeded(file.Path))
		if file.OldPath != "" {
			line += " (from " + quoteIfNeeded(file.OldPath) + ")"
		}
		lines = append(lines, line)
	}
	if unlistedCount := result.FileCount - len(result.Files); unlistedCount > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", unlistedCount))
	} else if result.FileCount == 0 {
		lines = append(lines, "no file changes")
	}
	for _, warning := range result.Warnings {
		lines = append(lines, "warning: "+quoteIfNeeded(warning))
	}
	// No line can end the code block, so a file's name is never rendered as Markdown.
	block := "\n\n```\n" + strings.Join(lines, "\n") + "\n```\n"
	if isDryRun {
		return fmt.Sprintf("Undoing turn %d would make these changes:%s", result.Undoes, block)
	}
	return fmt.Sprintf("Undid turn %d:%s\nTo revert this undo, send `/undo %d`.\n", result.Undoes, block, result.Turn)
}

func quoteIfNeeded(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
