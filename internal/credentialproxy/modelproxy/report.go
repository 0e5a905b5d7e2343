package modelproxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// maxMessageRunes bounds the provider's message in a Report.
const maxMessageRunes = 1000

// Report describes a model request that failed or stalled, or the recovery that followed.
type Report struct {
	Kind ReportKind `json:"kind"`
	// Status is the provider's HTTP status, for Rejected.
	Status int `json:"status,omitzero"`
	// Message is the provider's message or the cause of the failure, without the key.
	Message string `json:"message,omitzero"`
	// RetryAfter is the provider's Retry-After header.
	RetryAfter string `json:"retryAfter,omitzero"`
}

// ReportKind classifies a Report.
type ReportKind string

// The kinds of Report.
const (
	// Rejected means that the provider answered with an error status.
	Rejected ReportKind = "rejected"
	// Unreachable means that the request received no usable response.
	Unreachable ReportKind = "unreachable"
	// Interrupted means that a response ended with an error after it had started.
	Interrupted ReportKind = "interrupted"
	// Stalled means that the provider has sent nothing for a while; the request is still open.
	Stalled ReportKind = "stalled"
	// Recovered means that the provider sent data after a report of another kind.
	Recovered ReportKind = "recovered"
)

// DescribeCause returns a phrase that completes a sentence whose subject is the model.
func (r Report) DescribeCause() string {
	switch r.Kind {
	case Rejected:
		cause := strings.TrimSpace(fmt.Sprintf("answered HTTP %d %s", r.Status, http.StatusText(r.Status)))
		if r.RetryAfter != "" {
			cause += " (Retry-After: " + r.RetryAfter + ")"
		}
		return strings.TrimSuffix(cause+": "+r.Message, ": ")
	case Unreachable:
		return "is unreachable: " + r.Message
	case Interrupted:
		return "interrupted its response: " + r.Message
	}
	return r.Message
}

// extractErrorMessage returns the message in the body of an error response, as
// one line. All three protocols use error.message; gateways vary.
func extractErrorMessage(body []byte) string {
	var document any
	message := string(body)
	if json.Unmarshal(body, &document) == nil {
		message = cmp.Or(findMessage(document), message)
	}
	return fmt.Sprintf("%.*s", maxMessageRunes, strings.Join(strings.Fields(strings.ToValidUTF8(message, "\uFFFD")), " "))
}

func findMessage(document any) string {
	switch value := document.(type) {
	case string:
		return value
	case map[string]any:
		return cmp.Or(findMessage(value["error"]), findMessage(value["message"]), findMessage(value["detail"]))
	case []any: // Gemini wraps the error of a streaming request in an array.
		if len(value) > 0 {
			return findMessage(value[0])
		}
	}
	return ""
}
