package wire

import "encoding/json/jsontext"

// PermissionPolicy specifies whose vote decides a permission request.
type PermissionPolicy string

// The policies.
const (
	PolicyFirstResponder PermissionPolicy = "first-responder" // Anyone.
	PolicyDesignated     PermissionPolicy = "designated"      // The user who sent the prompt.
	PolicyConsensus      PermissionPolicy = "consensus"       // A quorum of the session's users.
	PolicyLocalOnly      PermissionPolicy = "local-only"      // Anyone on the daemon's machine.
)

// PermissionRequest is the agent's session/request_permission, with the daemon's id for it.
type PermissionRequest struct {
	RequestID string             `json:"requestId,omitzero"`
	SessionID string             `json:"sessionId"`
	ToolCall  jsontext.Value     `json:"toolCall"`
	Options   []PermissionOption `json:"options"`
	// Questions is set if the request is for answers instead of a permission.
	Questions []Question  `json:"questions,omitzero"`
	Meta      RequestMeta `json:"_meta,omitzero"`
	Unknown   Object      `json:",embed"`
}

// PermissionOption is one answer that the agent offers.
type PermissionOption struct {
	OptionID string `json:"optionId"`
	Name     string `json:"name"`
	// Kind is allow_once, allow_always, reject_once or reject_always.
	Kind    string `json:"kind"`
	Unknown Object `json:",embed"`
}

// Values of PermissionOption.Kind that the daemon produces or acts on.
const (
	OptionAllowOnce  = "allow_once"
	OptionRejectOnce = "reject_once"
)

// Outcome is an answer to a permission request.
type Outcome struct {
	Outcome  string `json:"outcome"`
	OptionID string `json:"optionId,omitzero"`
}

// Values of Outcome.Outcome.
const (
	OutcomeSelected  = "selected"
	OutcomeCancelled = "cancelled"
)

// Ballot is the result of ACP's session/request_permission.
type Ballot struct {
	Outcome Outcome `json:"outcome"`
	// Answers holds the answers to the agent's questions, by their index.
	Answers map[string]string `json:"answers,omitzero"`
	Unknown Object            `json:",embed"`
}

// VoteParams is one client's answer to a permission request.
type VoteParams struct {
	SessionID string `json:"sessionId,omitzero"`
	RequestID string `json:"requestId"`
	Ballot
}

// PermissionResolved reports how a request was resolved.
type PermissionResolved struct {
	RequestID string  `json:"requestId"`
	SessionID string  `json:"sessionId"`
	Outcome   Outcome `json:"outcome"`
	Voter     string  `json:"voterClientId,omitzero"`
	// Answers holds the answers to the request's questions, by their index.
	Answers map[string]string `json:"answers,omitzero"`
	// Reason reports why a request was cancelled with no vote.
	Reason string `json:"reason,omitzero"`
	// Actor cast the deciding vote.
	Actor
}

// PartialVote reports that a vote was counted and did not decide.
type PartialVote struct {
	RequestID     string         `json:"requestId"`
	SessionID     string         `json:"sessionId"`
	VotesReceived int            `json:"votesReceived"`
	VotesNeeded   int            `json:"votesNeeded"`
	Quorum        int            `json:"quorum"`
	OptionTallies map[string]int `json:"optionTallies"`
	// Actor cast the vote.
	Actor
}

// PermissionForbidden reports that the policy rejected a vote.
type PermissionForbidden struct {
	RequestID string `json:"requestId"`
	SessionID string `json:"sessionId"`
	ClientID  string `json:"clientId,omitzero"`
	Reason    string `json:"reason"`
	// Actor cast the vote.
	Actor
}

// PendingInteraction is a pending permission request in a SessionSummary.
type PendingInteraction struct {
	RequestID string `json:"requestId"`
	Kind      string `json:"kind"`
	CreatedAt string `json:"createdAt"`
	Action    struct {
		Type      string         `json:"type,omitzero"`
		Title     string         `json:"title,omitzero"`
		Content   jsontext.Value `json:"content,omitzero"`
		Locations jsontext.Value `json:"locations,omitzero"`
		Input     jsontext.Value `json:"input,omitzero"`
	} `json:"action"`
	Options []InteractionOption `json:"options"`
	// Title and Questions belong to an InteractionQuestion. A Ballot answers each under its answerKey.
	Title     string   `json:"title,omitzero"`
	Questions []Object `json:"questions,omitzero"`
}

// Kinds of a PendingInteraction.
const (
	InteractionPermission = "permission"
	InteractionQuestion   = "user_question"
)

// InteractionOption is a PermissionOption in a PendingInteraction.
type InteractionOption struct {
	OptionID string `json:"optionId"`
	Label    string `json:"label"`
	Kind     string `json:"kind"`
}
