// Package redact removes known secrets from the output of other programs and servers.
package redact

import (
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

// minSecretBytes excludes short values such as "true", which also occur in ordinary text.
const minSecretBytes = 8

// Text returns text with each line of each secret replaced by "***". It matches
// single lines because truncated output may hold only part of a private key.
func Text(text string, secrets ...string) string {
	var lines []string
	for _, secret := range secrets {
		for line := range strings.Lines(secret) {
			if line = bearer.ParseToken(line); len(line) >= minSecretBytes {
				lines = append(lines, line)
			}
		}
	}
	// Replace the longest line first, so that a secret that contains another secret is removed whole.
	slices.SortFunc(lines, func(a, b string) int { return len(b) - len(a) })
	for _, line := range lines {
		text = strings.ReplaceAll(text, line, "***")
	}
	return text
}
