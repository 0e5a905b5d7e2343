// Package subagents stores Qwen Code's subagents: Markdown files whose front matter is the
// configuration and whose body is the system prompt.
//
// The files are the only state. A subagent's name comes from its front matter, not from its file
// name, and is case-insensitive.
package subagents

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/files"
)

// Directory is a directory of subagents.
type Directory struct {
	Tree *files.Tree
	// Dir is absolute, and lies in Tree.
	Dir string
}

// Store holds the subagents of a project and of its user.
type Store struct {
	Project, User Directory

	writeMu sync.Mutex // Prevents two files from getting the same name.
}

// entry is a subagent and the tree that contains its file. tree is nil for a built-in subagent.
type entry struct {
	wire.Subagent
	tree *files.Tree
}

// List returns the subagent with the highest precedence for each name, and the errors of unreadable
// files.
func (s *Store) List(ctx context.Context) (agents []wire.Subagent, loadErrors []wire.Cell) {
	entries, loadErrors := s.scanScopes(ctx, "")
	seen := map[string]bool{}
	for _, e := range entries {
		if name := strings.ToLower(e.Name); !seen[name] {
			seen[name] = true
			e.SystemPrompt, e.MCPServers, e.Hooks = nil, nil, nil
			agents = append(agents, e.Subagent)
		}
	}
	slices.SortFunc(agents, func(a, b wire.Subagent) int {
		return strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name))
	})
	return agents, loadErrors
}

// Get returns the subagent with the highest precedence that matches ref.
func (s *Store) Get(ctx context.Context, ref *wire.SubagentRef) (*wire.Subagent, error) {
	found, err := s.findByName(ctx, ref)
	if err != nil {
		return nil, err
	}
	return &found[0].Subagent, nil
}

// Create writes a new subagent.
func (s *Store) Create(ctx context.Context, p *wire.CreateSubagentParams) (*wire.Subagent, error) {
	level, directory, err := s.getScopeDirectory(p.Scope)
	if err != nil {
		return nil, err
	}
	if err := validateNewName(p.Name); err != nil {
		return nil, err
	}
	doc := newDocument()
	if err := doc.applyRequest(p); err != nil {
		return nil, err
	}
	exists := wire.Errorf(wire.CodeSubagentExists, "the %s subagent %q, or its file, already exists", level, p.Name).
		With("name", p.Name).With("level", level)

	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	if _, err := s.findByName(ctx, &wire.SubagentRef{Name: p.Name, Scope: p.Scope}); err == nil {
		return nil, exists
	}
	path := filepath.Join(directory.Dir, p.Name+".md")
	_, err = directory.Tree.UpdateText(path, wire.MaxSubagentBytes, func(_ string, fileExists bool) (string, error) {
		if fileExists {
			return "", exists
		}
		return doc.String(), nil
	})
	if err != nil {
		return nil, err
	}
	return doc.buildSubagent(level, path)
}

// Update modifies the subagent that Get would return, and preserves the rest of its file.
func (s *Store) Update(ctx context.Context, p *wire.UpdateSubagentParams) (agent *wire.Subagent, changed bool, err error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	found, err := s.findFiles(ctx, &p.SubagentRef)
	if err != nil {
		return nil, false, err
	}
	target := found[0]
	size, err := target.tree.UpdateText(target.FilePath, wire.MaxSubagentBytes, func(old string, _ bool) (string, error) {
		doc, err := parseDocument(old)
		if err != nil {
			return "", newConfigError("%s: %v", target.FilePath, err)
		}
		if err := doc.applyRequest(p); err != nil {
			return "", err
		}
		agent, err = doc.buildSubagent(target.Level, target.FilePath)
		return doc.String(), err
	})
	return agent, size >= 0, err
}

// Delete removes a subagent. If both scopes have the name, ref.Scope is required, because the Qwen
// SDK omits its caller's scope on /acp.
func (s *Store) Delete(ctx context.Context, ref *wire.SubagentRef) (*wire.Subagent, error) {
	s.writeMu.Lock()
	defer s.writeMu.Unlock()
	found, err := s.findFiles(ctx, ref)
	if err != nil {
		return nil, err
	}
	if found[0].Level != found[len(found)-1].Level {
		return nil, wire.Errorf(wire.CodeInvalidScope, "both scopes have a subagent %q: set the scope parameter", ref.Name).With("field", "scope")
	}
	return &found[0].Subagent, found[0].tree.Remove(found[0].FilePath)
}

func (s *Store) getScopeDirectory(scope string) (level string, directory Directory, err error) {
	switch scope {
	case wire.ScopeWorkspace:
		return wire.LevelProject, s.Project, nil
	case wire.ScopeGlobal:
		return wire.LevelUser, s.User, nil
	}
	return "", Directory{}, wire.ValidateScope(scope)
}

// findByName returns the subagents that match ref, in order of precedence.
func (s *Store) findByName(ctx context.Context, ref *wire.SubagentRef) ([]entry, error) {
	if !isValidName(ref.Name) {
		return nil, wire.Errorf(wire.CodeInvalidSubagentName, "a subagent's name %s", nameRule)
	}
	if err := wire.ValidateScope(ref.Scope); err != nil && ref.Scope != "" {
		return nil, err
	}
	entries, loadErrors := s.scanScopes(ctx, ref.Scope)
	entries = slices.DeleteFunc(entries, func(e entry) bool { return !strings.EqualFold(e.Name, ref.Name) })
	if len(entries) > 0 {
		return entries, nil
	}
	missing := wire.Errorf(wire.CodeSubagentNotFound, "there is no subagent %q", ref.Name).With("name", ref.Name)
	for _, loadError := range loadErrors {
		if filepath.Base(loadError.Hint) == ref.Name+".md" {
			missing.Message += "; " + loadError.Error
		}
	}
	return nil, missing
}

// findFiles is findByName without the built-in subagents.
func (s *Store) findFiles(ctx context.Context, ref *wire.SubagentRef) ([]entry, error) {
	found, err := s.findByName(ctx, ref)
	if err != nil {
		return nil, err
	}
	if found[0].IsBuiltin {
		return nil, wire.Errorf(wire.CodeSubagentReadOnly, "the subagent %q is built in", found[0].Name).
			With("name", found[0].Name).With("level", wire.LevelBuiltin)
	}
	return slices.DeleteFunc(found, func(e entry) bool { return e.IsBuiltin }), nil
}

// scanScopes reads the subagents of scopeFilter, or of all scopes if it is empty, in order of precedence.
func (s *Store) scanScopes(ctx context.Context, scopeFilter string) (entries []entry, loadErrors []wire.Cell) {
	for _, scope := range []string{wire.ScopeWorkspace, wire.ScopeGlobal} {
		if scopeFilter != "" && scopeFilter != scope {
			continue
		}
		level, directory, _ := s.getScopeDirectory(scope)
		listing, err := directory.Tree.List(ctx, &wire.ListParams{Path: directory.Dir, IncludeIgnored: true})
		if err != nil && !wire.HasCode(err, wire.CodePathNotFound) {
			loadErrors = append(loadErrors, newErrorCell(directory.Dir, err))
		}
		for _, item := range listing.Entries {
			if filepath.Ext(item.Name) != ".md" {
				continue
			}
			path := filepath.Join(directory.Dir, item.Name)
			if agent, err := loadSubagent(directory.Tree, level, path); err != nil {
				loadErrors = append(loadErrors, newErrorCell(path, err))
			} else {
				entries = append(entries, entry{*agent, directory.Tree})
			}
		}
	}
	if scopeFilter == "" {
		entries = append(entries, listBuiltins()...)
	}
	return entries, loadErrors
}

func loadSubagent(tree *files.Tree, level, path string) (*wire.Subagent, error) {
	content, err := tree.ReadText(path, wire.MaxSubagentBytes)
	if err != nil {
		return nil, err
	}
	doc, err := parseDocument(content)
	if err != nil {
		return nil, newConfigError("%s: %v", path, err)
	}
	return doc.buildSubagent(level, path)
}

func newErrorCell(path string, err error) wire.Cell {
	return wire.Cell{Kind: "agent", Status: wire.CellError, Error: err.Error(), ErrorKind: wire.CodeParseError, Hint: path}
}
