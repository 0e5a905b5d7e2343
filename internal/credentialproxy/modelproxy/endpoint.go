package modelproxy

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// endpointKind is how the tokens of a request are counted.
type endpointKind int

const (
	// endpointUnknown may use tokens that its response does not report, as a batch or a fine-tuning job does.
	endpointUnknown endpointKind = iota
	// endpointRead uses no tokens, though it may repeat the usage of a stored response.
	endpointRead
	// endpointFree is expected to use no tokens, so only a report is counted.
	endpointFree
	// endpointMetered reports its usage.
	endpointMetered
	// endpointCompletions reports the usage of a stream only on request.
	endpointCompletions
	// endpointResponses reports its usage unless it runs in the background.
	endpointResponses
)

// endpointKindBySuffix has the POST endpoints of all protocols. No suffix ends with another.
var endpointKindBySuffix = map[string]endpointKind{
	"/completions":            endpointCompletions,
	"/responses":              endpointResponses,
	"/responses/compact":      endpointMetered,
	"/responses/input_tokens": endpointFree,
	"/embeddings":             endpointMetered,

	"/messages":              endpointMetered,
	"/messages/count_tokens": endpointFree,

	":generateContent":       endpointMetered,
	":streamGenerateContent": endpointMetered,
	":embedContent":          endpointMetered,
	":batchEmbedContents":    endpointMetered,
	":countTokens":           endpointFree,
}

func classifyEndpoint(r *http.Request) endpointKind {
	isRead := r.Method == http.MethodGet
	// The meter cannot read a compressed request, and a server may treat a GET with a body as a POST.
	if r.Header.Get("Content-Encoding") != "" || isRead && r.ContentLength != 0 || hasSystemParameter(r.URL.Query()) {
		return endpointUnknown
	}
	if isRead {
		return endpointRead
	}
	for suffix, kind := range endpointKindBySuffix {
		if strings.HasSuffix(r.URL.Path, suffix) {
			return kind
		}
	}
	return endpointUnknown
}

// hasSystemParameter reports whether query has one of Google's system parameters,
// which can override the method ($httpMethod), or remove or encode the usage.
func hasSystemParameter(query url.Values) bool {
	for name := range query {
		if strings.HasPrefix(name, "$") || name == "fields" {
			return true
		}
	}
	return slices.ContainsFunc(query["alt"], func(format string) bool { return format != "sse" && format != "json" })
}
