package workspace

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/files"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/text"
)

const maxMemoryFileBytes = 16 << 20

// getMemoryNames returns the names of the memory files; notes go to the first.
func (w *Workspace) getMemoryNames() []string {
	key := w.layout.MemoryFilesSetting
	names, _ := w.user.settings.ReadStrings(key.Section, key.Name) // The agent also ignores unreadable settings.
	if names = slices.DeleteFunc(names, func(name string) bool { return !filepath.IsLocal(name) }); len(names) > 0 {
		return names
	}
	return w.layout.MemoryFiles
}

// GetMemory lists the memory files.
func (w *Workspace) GetMemory(ctx context.Context, _ *wire.None) (*wire.Memory, error) {
	memory, names := &wire.Memory{WorkspaceRef: w.buildRef()}, w.getMemoryNames()
	for _, s := range []scope{w.project, w.user} {
		for _, name := range names {
			path := filepath.Join(s.memoryDir, name)
			stat, err := s.tree.Stat(ctx, &wire.PathParams{Path: path})
			if err == nil && stat.Type == wire.EntryFile {
				memory.Files = append(memory.Files, wire.MemoryFile{Kind: "memory_file", Path: path, Scope: s.name, Bytes: stat.SizeBytes})
				memory.TotalBytes += stat.SizeBytes
			} else if err != nil && !wire.HasCode(err, wire.CodePathNotFound) {
				memory.Errors = append(memory.Errors,
					wire.Cell{Kind: "memory_file", Status: wire.CellError, Error: err.Error(), ErrorKind: "stat_failed", Hint: path})
			}
		}
	}
	memory.FileCount, memory.Initialized = len(memory.Files), len(memory.Files)+len(memory.Errors) > 0
	return memory, nil
}

// WriteMemory appends a note to a scope's memory file, or replaces the file's text.
func (w *Workspace) WriteMemory(ctx context.Context, p *wire.WriteMemoryParams) (*wire.MemoryWritten, error) {
	mode, s := cmp.Or(p.Mode, wire.WriteAppend), w.project
	if err := wire.ValidateScope(p.Scope); err != nil {
		return nil, err
	} else if p.Scope == wire.ScopeGlobal {
		s = w.user
	}
	if mode != wire.WriteAppend && mode != wire.WriteReplace {
		return nil, wire.Errorf(wire.CodeInvalidMode, `mode must be "append" or "replace"`).With("field", "mode")
	}
	if len(*p.Content) > wire.MaxMemoryBytes {
		return nil, wire.Errorf(wire.CodeContentTooLarge, "content must be at most %d bytes", wire.MaxMemoryBytes).With("limit", wire.MaxMemoryBytes)
	}
	result := &wire.MemoryWritten{OK: true, FilePath: filepath.Join(s.memoryDir, w.getMemoryNames()[0]), Mode: mode}
	if mode == wire.WriteAppend && strings.TrimSpace(*p.Content) == "" {
		return result, nil
	}
	size, err := s.tree.UpdateText(result.FilePath, maxMemoryFileBytes, func(old string, _ bool) (string, error) {
		if mode == wire.WriteReplace {
			return *p.Content, nil
		}
		return appendNote(old, w.layout.NotesHeading, strings.Trim(text.ConvertToLF(*p.Content), "\n")), nil
	})
	if err != nil {
		return nil, err
	}
	if size >= 0 {
		result.Changed, result.BytesWritten = true, size
		w.publishEvent(ctx, wire.EventMemoryChanged, wire.MemoryChanged{Scope: s.name, FilePath: result.FilePath, Mode: mode, BytesWritten: size})
	}
	return result, nil
}

// appendNote inserts note at the end of the section under heading, which it adds if it is missing.
func appendNote(memory, heading, note string) string {
	if memory != "" && !strings.HasSuffix(memory, "\n") {
		memory += "\n"
	}
	end := findSectionEnd(memory, heading)
	switch {
	case end >= 0:
		return memory[:end] + note + "\n" + memory[end:]
	case memory == "":
		return heading + "\n" + note + "\n"
	}
	return memory + "\n" + heading + "\n" + note + "\n"
}

// findSectionEnd returns the offset after the last line of text in the section under heading, or -1.
func findSectionEnd(memory, heading string) int {
	end, offset, fence := -1, 0, ""
	for line := range strings.Lines(memory) {
		offset += len(line)
		trimmed := strings.TrimSpace(line)
		switch {
		case fence != "":
			if strings.HasPrefix(trimmed, fence) && strings.Trim(trimmed, fence[:1]) == "" {
				fence = ""
			}
		case strings.HasPrefix(trimmed, "~~~"), strings.HasPrefix(trimmed, "```") && !strings.Contains(strings.TrimLeft(trimmed, "`"), "`"):
			fence = trimmed[:len(trimmed)-len(strings.TrimLeft(trimmed, trimmed[:1]))]
		case end < 0 && trimmed == heading:
			end = offset
		case end >= 0 && (strings.HasPrefix(line, "# ") || strings.HasPrefix(line, "## ")):
			return end
		}
		if end >= 0 && trimmed != "" {
			end = offset
		}
	}
	return end
}

// Init creates an empty memory file. With Force, it backs up and empties a file that has content.
func (w *Workspace) Init(ctx context.Context, p *wire.InitWorkspaceParams) (*wire.WorkspaceInitialized, error) {
	result := &wire.WorkspaceInitialized{Path: filepath.Join(w.project.memoryDir, w.getMemoryNames()[0]), Action: "created"}
	err := w.Files.Update(result.Path, func(old *files.File) ([]byte, error) {
		if old == nil {
			return nil, nil
		}
		raw, err := old.ReadBytes(maxMemoryFileBytes)
		if err != nil {
			return nil, err
		}
		if content, _, err := text.Decode(raw, ""); err == nil && strings.TrimSpace(content) == "" {
			result.Action = "noop"
			return nil, files.ErrUnchanged
		}
		if !p.Force {
			return nil, wire.Errorf(wire.CodeInitConflict, "%s has content: set force to empty it", result.Path).
				With("path", result.Path).With("existingSize", len(raw))
		}
		backup, err := old.BackUp()
		result.Action, result.BackupPath = "overwrote", filepath.Join(w.opts.Dir, backup)
		return nil, err
	})
	if wire.HasCode(err, wire.CodeSymlinkEscape) {
		return nil, wire.Errorf(wire.CodeInitSymlink, "%v", err)
	} else if err != nil {
		return nil, fmt.Errorf("initializing the workspace: %w", err)
	}
	w.publishEvent(ctx, wire.EventWorkspaceInitialized, result)
	return result, nil
}
