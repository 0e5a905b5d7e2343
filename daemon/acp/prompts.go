package acp

import (
	"encoding/json/jsontext"
	"iter"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// promptRequests holds the session/prompt requests of a feed, whose responses are
// rendered from their turns' end events. An answered request is retained, so that
// a replay of its end event repeats the response. It is not safe for concurrent use.
type promptRequests struct{ entries []promptRequest }

type promptRequest struct {
	requestID jsontext.Value
	promptID  string
	// endEventID is zero until the response has been rendered.
	endEventID uint64
}

func (p promptRequest) isAnswered() bool { return p.endEventID != 0 }

func (p *promptRequests) addRequest(requestID jsontext.Value, promptID string) {
	if len(p.entries) >= maxRetainedResponses {
		if oldest := slices.IndexFunc(p.entries, promptRequest.isAnswered); oldest >= 0 {
			p.entries = slices.Delete(p.entries, oldest, oldest+1)
		}
	}
	p.entries = append(p.entries, promptRequest{requestID: requestID.Clone(), promptID: promptID})
}

func (p *promptRequests) listUnanswered() iter.Seq[promptRequest] {
	return func(yield func(promptRequest) bool) {
		for _, entry := range p.entries {
			if !entry.isAnswered() && !yield(entry) {
				return
			}
		}
	}
}

func (p *promptRequests) removeIf(match func(promptRequest) bool) {
	p.entries = slices.DeleteFunc(p.entries, match)
}

// buildResponses returns the responses to the requests whose turn endEvent ends, and marks those answered.
func (p *promptRequests) buildResponses(endEvent *wire.Event) (responses []message) {
	for i := range p.entries {
		if entry := &p.entries[i]; entry.promptID == endEvent.PromptID && (!entry.isAnswered() || entry.endEventID == endEvent.ID) {
			entry.endEventID = endEvent.ID
			responses = append(responses, buildPromptResponse(entry.requestID, new(wire.Payload[wire.TurnEnd](endEvent))))
		}
	}
	return responses
}
