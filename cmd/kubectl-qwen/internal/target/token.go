package target

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/cmd/kubectl-qwen/internal/cli"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

// TokenVariable is the environment variable that holds the token for --url.
const TokenVariable = "QWEN_SERVER_TOKEN"

const maxTokenBytes = 8 << 10

// ReadToken returns the token from TokenFile or TokenVariable. The file is read
// on each call, so that a running connector uses a rotated token.
func (t *Target) ReadToken() (string, error) {
	if t.TokenFile == "" {
		if os.Getenv(TokenVariable) == "" {
			return "", errors.New("--url requires the workspace's token: set " + TokenVariable + " or --token-file")
		}
		return validateToken(os.Getenv(TokenVariable), TokenVariable)
	}
	file, err := os.Open(t.TokenFile)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	}
	defer file.Close()
	text, err := cli.ReadText(file, maxTokenBytes)
	if err != nil {
		return "", fmt.Errorf("--token-file %s: %w", t.TokenFile, err)
	}
	return validateToken(text, t.TokenFile)
}

// validateToken returns the token in text. source names the file or variable in errors.
func validateToken(text, source string) (string, error) {
	token := bearer.ParseToken(text)
	if token == "" {
		return "", fmt.Errorf("%s is empty: it must contain the workspace's token", source)
	}
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("%s contains whitespace or non-ASCII characters: it must contain only the token, on one line", source)
	}
	return token, nil
}
