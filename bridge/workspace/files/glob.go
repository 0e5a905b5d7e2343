package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Glob returns the files and directories that match p.Pattern, sorted by name within each
// directory. It does not follow symlinks.
func (t *Tree) Glob(ctx context.Context, p *wire.GlobParams) (*wire.GlobResult, error) {
	start := time.Now()
	segments, patternErr := compilePattern(p.Pattern)
	limit, limitErr := validateRange("maxResults", p.MaxResults, wire.DefaultGlobResults, wire.MaxGlobResults)
	if err := errors.Join(patternErr, limitErr); err != nil {
		return nil, err
	}
	s := globSearch{limit: limit, includeIgnored: p.IncludeIgnored, matches: []string{}}
	err := t.withResolvedPath(p.Cwd, func(root *os.Root, name string) error {
		dir, err := openDirectory(root, name)
		if err != nil {
			return err
		}
		defer dir.close()
		return s.walkDirectory(ctx, dir, segments, false)
	})
	if err != nil {
		return nil, err
	}
	return &wire.GlobResult{
		Kind: "glob", Pattern: p.Pattern, Cwd: p.Cwd, Matches: s.matches, Count: len(s.matches),
		Truncated: s.truncated, DurationMs: time.Since(start).Milliseconds(),
	}, nil
}

type globSearch struct {
	limit          int
	includeIgnored bool
	matches        []string
	truncated      bool
}

// candidate is a directory entry that matches the pattern or may contain a match.
type candidate struct {
	name           string
	isDir, matched bool
	childSegments  []*patternSegment
}

func (s *globSearch) walkDirectory(ctx context.Context, dir *directory, segments []*patternSegment, rulesUnread bool) error {
	entries, err := dir.readEntries()
	if err := errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	var candidates []candidate
	for _, entry := range entries {
		name, isDir := entry.Name(), entry.IsDir()
		if rulesUnread && name == ".gitignore" {
			dir.readRules(name)
		}
		if matched, childSegments := matchEntry(segments, name, isDir); name != ".git" && (matched || childSegments != nil) {
			candidates = append(candidates, candidate{name, isDir, matched, childSegments})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return strings.Compare(a.name, b.name) })
	for _, c := range candidates {
		if err := s.visitCandidate(ctx, dir, c); err != nil || s.truncated {
			return err
		}
	}
	return nil
}

func (s *globSearch) visitCandidate(ctx context.Context, dir *directory, c candidate) error {
	path := dir.prefix + c.name
	if !s.includeIgnored && dir.isIgnored(path, c.isDir) {
		return nil
	}
	if c.matched {
		if s.truncated = len(s.matches) == s.limit; s.truncated {
			return nil
		}
		s.matches = append(s.matches, path)
	}
	if c.childSegments == nil {
		return nil
	}
	child, err := dir.openChild(c.name)
	if err == nil {
		defer child.close()
		err = s.walkDirectory(ctx, child, c.childSegments, true)
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return nil // Skip a directory that is unreadable or was just removed.
	}
	return err
}
