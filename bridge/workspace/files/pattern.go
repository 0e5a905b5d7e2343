package files

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Limits of a glob pattern.
const (
	maxPatternBytes = 1024
	maxAlternatives = 256
)

// patternSegment is one path component of a glob pattern. A walk tracks which segments each
// directory's entries can match, so it opens only relevant directories and never backtracks.
type patternSegment struct {
	pattern string
	suffix  string          // The pattern's literal suffix, a cheap prefilter.
	next    *patternSegment // Nil for the last segment.
	dirOnly bool
}

func (s *patternSegment) isGlobstar() bool { return s.pattern == "**" }

func (s *patternSegment) matchName(name string) bool {
	return strings.HasSuffix(name, s.suffix) && (s.isGlobstar() || doublestar.MatchUnvalidated(s.pattern, name))
}

// compilePattern returns the segments that the entries of the starting directory can match.
func compilePattern(pattern string) ([]*patternSegment, error) {
	if len(pattern) > maxPatternBytes {
		return nil, newInvalidError("pattern must be at most %d bytes", maxPatternBytes)
	}
	if !doublestar.ValidatePattern(pattern) {
		return nil, newInvalidError("pattern %q has an unclosed bracket or brace, or ends in a backslash", pattern)
	}
	var segments []*patternSegment
	pending := []string{pattern}
	for count := 1; len(pending) > 0; pending = pending[1:] {
		if choices := expandBraces(pending[0]); choices != nil {
			if count += len(choices) - 1; count > maxAlternatives {
				return nil, newInvalidError("the braces of pattern must expand to at most %d alternatives", maxAlternatives)
			}
			pending = append(pending, choices...)
			continue
		}
		first, err := parseSegments(pending[0])
		if err != nil {
			return nil, err
		}
		segments = addSegment(segments, first)
	}
	return segments, nil
}

func parseSegments(pattern string) (first *patternSegment, err error) {
	parts := strings.Split(pattern, "/")
	if strings.HasPrefix(pattern, "/") || slices.Contains(parts, "..") {
		return nil, newInvalidError(`pattern must be relative and have no "..", like src/**/*.go`)
	}
	for _, part := range slices.Backward(parts) {
		if part != "" && part != "." {
			suffix := part[strings.LastIndexAny(part, `*?]\`)+1:]
			first = &patternSegment{pattern: part, suffix: suffix, next: first, dirOnly: strings.HasSuffix(pattern, "/")}
		}
	}
	return first, nil
}

// addSegment adds s to segments. If s is "**", which can match zero components, it also adds s.next.
func addSegment(segments []*patternSegment, s *patternSegment) []*patternSegment {
	for ; s != nil && !slices.Contains(segments, s); s = s.next {
		if segments = append(segments, s); !s.isGlobstar() {
			break
		}
	}
	return segments
}

// matchEntry reports whether the entry name matches the pattern, and returns the segments that its
// children can match.
func matchEntry(segments []*patternSegment, name string, isDir bool) (matched bool, childSegments []*patternSegment) {
	for _, s := range segments {
		if !isDir && (s.next != nil || s.dirOnly) || !s.matchName(name) {
			continue
		}
		matched = matched || s.next == nil || s.next.isGlobstar() && s.next.next == nil
		if isDir && s.isGlobstar() {
			childSegments = addSegment(childSegments, s)
		} else if isDir {
			childSegments = addSegment(childSegments, s.next)
		}
	}
	return matched, childSegments
}

// expandBraces expands the first pair of braces in pattern, or returns nil if there is none.
func expandBraces(pattern string) []string {
	var choices []string
	var depth, open, start int
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case c == '[':
			i += max(0, strings.IndexByte(pattern[i:], ']'))
		case c == '{':
			if depth++; depth == 1 {
				open, start = i, i+1
			}
		case depth == 1 && (c == ',' || c == '}'):
			choices, start = append(choices, pattern[start:i]), i+1
			if c == '}' {
				for n, choice := range choices {
					choices[n] = pattern[:open] + choice + pattern[i+1:]
				}
				return choices
			}
		case depth > 1 && c == '}':
			depth--
		}
	}
	return nil
}
