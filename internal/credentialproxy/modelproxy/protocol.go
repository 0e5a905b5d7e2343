package modelproxy

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
)

// Protocol is the API that a model speaks. It implements pflag.Value.
type Protocol string

// The supported protocols.
const (
	OpenAI    Protocol = "OpenAI"
	Anthropic Protocol = "Anthropic"
	Gemini    Protocol = "Gemini"
)

const (
	anthropicKeyHeader = "X-Api-Key"
	geminiKeyHeader    = "X-Goog-Api-Key"
)

func (p *Protocol) String() string { return string(*p) }

// Type returns the name of the value in a command's help text.
func (p *Protocol) Type() string { return "protocol" }

// Set accepts the name of a protocol in any letter case.
func (p *Protocol) Set(name string) error {
	for _, protocol := range []Protocol{OpenAI, Anthropic, Gemini} {
		if strings.EqualFold(name, string(protocol)) {
			*p = protocol
			return nil
		}
	}
	return errors.New("expected OpenAI, Anthropic or Gemini")
}

// GetPresentedKey returns the API key in header, in the form of any supported protocol.
func GetPresentedKey(header http.Header) string {
	return cmp.Or(header.Get(anthropicKeyHeader), header.Get(geminiKeyHeader), strings.TrimPrefix(header.Get("Authorization"), "Bearer "))
}

// replaceKey removes the placeholder from header, and adds key in the form that host expects.
func (p Protocol) replaceKey(header http.Header, host, key string) {
	hadBearerToken := header.Get("Authorization") != ""
	for _, name := range []string{"Authorization", anthropicKeyHeader, geminiKeyHeader} {
		header.Del(name)
	}
	if key == "" {
		return
	}
	switch p {
	case Anthropic:
		header.Set(anthropicKeyHeader, key)
		// Some compatible gateways accept only a bearer token; Anthropic itself takes that for an OAuth token.
		if hadBearerToken && !strings.HasSuffix("."+host, ".anthropic.com") {
			header.Set("Authorization", "Bearer "+key)
		}
	case Gemini:
		header.Set(geminiKeyHeader, key)
	default:
		header.Set("Authorization", "Bearer "+key)
	}
}
