// Package lazyregexp compiles regular expressions on first use, so that
// package-level patterns add neither start time nor memory to a program that does not use them.
package lazyregexp

import (
	"regexp"
	"sync"
)

// New returns a function that compiles pattern once. That function panics if pattern is invalid.
func New(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
