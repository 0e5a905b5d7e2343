// Package bearer parses, hashes and extracts the bearer tokens that authenticate clients.
package bearer

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/http"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/textdecode"
)

// HashToken returns token's SHA-256 in hexadecimal, the form in which a daemon is configured with it.
func HashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// ParseToken returns the token in saved, without the byte order mark and whitespace that an editor or a shell adds.
func ParseToken(saved string) string {
	return strings.TrimSpace(textdecode.Decode(saved))
}

// ExtractToken returns the token that a request presents, or "".
func ExtractToken(header http.Header) string {
	if scheme, token, _ := strings.Cut(header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	for _, offered := range header.Values("Sec-Websocket-Protocol") {
		for protocol := range strings.SplitSeq(offered, ",") {
			if encoded, ok := strings.CutPrefix(strings.TrimSpace(protocol), wire.SubprotocolBearer); ok {
				if token, err := base64.RawURLEncoding.DecodeString(encoded); err == nil {
					return string(token)
				}
			}
		}
	}
	return ""
}
