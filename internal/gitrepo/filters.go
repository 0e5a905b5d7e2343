package gitrepo

import (
	"context"
	"strings"
)

// DisableFilters returns a copy of r that runs no clean or smudge filter, whatever the attributes are.
func (r Repository) DisableFilters(ctx context.Context) (Repository, error) {
	keys, err := r.Run(ctx, "config", "--list", "--name-only", "-z")
	for _, key := range SplitNUL(keys) {
		if driver, ok := ParseFilterKey(key); ok {
			r = r.WithConfig(key+"=", "filter."+driver+".required=false")
		}
	}
	return r, err
}

// ParseFilterKey returns the driver of a configuration key that names a filter's program.
func ParseFilterKey(key string) (driver string, ok bool) {
	if rest, isFilter := strings.CutPrefix(key, "filter."); isFilter {
		for _, suffix := range []string{".clean", ".smudge", ".process"} {
			if driver, ok := strings.CutSuffix(rest, suffix); ok {
				return driver, true
			}
		}
	}
	return "", false
}
