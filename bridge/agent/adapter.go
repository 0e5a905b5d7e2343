package agent

import (
	"context"
	"encoding/json/jsontext"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Adapter translates between the bridge and one agent's extensions to ACP. The
// bridge itself uses only standard ACP. Implementations embed StandardAdapter.
type Adapter interface {
	// HasExtensions reports whether the process behind conn implements the adapter's extension methods.
	HasExtensions(conn *Conn) bool
	// IsPrivateMethod reports whether method must not be relayed between the agent and clients.
	IsPrivateMethod(method string) bool
	// BuildClientCapabilitiesMeta returns the clientCapabilities._meta of initialize, or nil.
	BuildClientCapabilitiesMeta() wire.Object
	// RefineError adds the details in the data member of the agent's error response to err.
	RefineError(err *wire.Error, data jsontext.Value)

	// ParseSignal decodes an extension notification or request that the bridge
	// acts on. For any other method it returns the zero Signal.
	ParseSignal(method string, params jsontext.Value) Signal
	// BuildTurnStartReply returns the result for a request that was parsed as SignalTurnStart.
	BuildTurnStartReply(isAccepted bool) any
	// CompactCommandList removes the data that no client displays from the params of an available_commands_update.
	CompactCommandList(params jsontext.Value) jsontext.Value
	// IsContextCleared reports whether the params of a session/update confirm a command that discards the model's context.
	IsContextCleared(params jsontext.Value) bool
	// ParseUsageUpdate returns the usage of one model request in the params of an agent_message_chunk, or the zero value.
	ParseUsageUpdate(params jsontext.Value) wire.TokenUsage
	// ParseQuestions returns the questions to the user in a permission request's toolCall, if any.
	ParseQuestions(toolCall jsontext.Value) []wire.Object

	// BuildNewSessionMeta returns the _meta members that instruct session/new to use sessionID.
	BuildNewSessionMeta(sessionID string) wire.Object
	// BuildSetModelMeta returns the _meta of session/set_model, or nil.
	BuildSetModelMeta() wire.Object
	// ExplainNewSessionError adds advice to an error of session/new.
	ExplainNewSessionError(conn *Conn, err error) error
	// PrepareRestore prepares the agent's stored transcript for session/resume or session/load.
	PrepareRestore(agentSessionID string) error
	// VerifyTranscript returns why the agent's stored transcript lacks part of the conversation,
	// or nil. turnResults holds the agent's results of session/prompt in the current context, newest first.
	VerifyTranscript(agentSessionID string, turnResults []jsontext.Value) error
	// RewindLastTurn removes the last turn from the model's context, and changes no file. It does so only
	// if the agent has received exactly one prompt since sentAt, and reports whether it did.
	RewindLastTurn(ctx context.Context, session Session, sentAt time.Time) (isRewound bool, err error)
	// CloseSession makes the agent release a session. It does nothing if the agent has no method for that.
	CloseSession(ctx context.Context, session Session) error
	// DeleteSession makes the agent delete its stored session. It does nothing if the agent has no method for that.
	DeleteSession(ctx context.Context, session Session) error
	// RemoveTranscript deletes the agent's transcript file without the agent, and reports whether there was one.
	RemoveTranscript(agentSessionID string) (isRemoved bool, err error)

	// GetSessionReport returns one of the agent's reports on a session, or ErrNoExtensions.
	GetSessionReport(ctx context.Context, session Session, report Report) (wire.Object, error)
	// ListBackgroundCommands describes each command that the agent runs for a session outside any turn.
	ListBackgroundCommands(ctx context.Context, session Session) ([]string, error)
}

// SignalKind identifies the meaning of an extension message.
type SignalKind int

// The kinds of Signal.
const (
	// SignalTurnStart announces a turn that the agent starts without a prompt.
	SignalTurnStart SignalKind = iota + 1
	// SignalTurnEnd ends a turn that SignalTurnStart announced.
	SignalTurnEnd
	// SignalSessionChange reports a new mode, model or title. The params have the members of the matching session/update.
	SignalSessionChange
	// SignalRecordingFailure reports that the agent has stopped saving the session's transcript.
	SignalRecordingFailure
)

// Signal is a decoded extension message.
type Signal struct {
	Kind SignalKind
	// TurnID is the agent's own id for the turn. It may be empty.
	TurnID string
	// StopReason belongs to SignalTurnEnd. It may be empty.
	StopReason string
}

// Report identifies a report on a session.
type Report string

// The reports.
const (
	ReportContext  Report = "context"
	ReportCommands Report = "supported_commands"
	ReportTasks    Report = "tasks"
	ReportStats    Report = "stats"
)

// ErrNoExtensions rejects an operation that standard ACP does not offer.
var ErrNoExtensions = wire.Errorf(wire.CodeNotSupported, "not supported: this operation requires Qwen Code as the agent")

// StandardAdapter is the Adapter of an agent that has no extensions.
type StandardAdapter struct{}

// HasExtensions implements Adapter.
func (StandardAdapter) HasExtensions(*Conn) bool { return false }

// IsPrivateMethod implements Adapter.
func (StandardAdapter) IsPrivateMethod(string) bool { return false }

// BuildClientCapabilitiesMeta implements Adapter.
func (StandardAdapter) BuildClientCapabilitiesMeta() wire.Object { return nil }

// RefineError implements Adapter.
func (StandardAdapter) RefineError(*wire.Error, jsontext.Value) {}

// ParseSignal implements Adapter.
func (StandardAdapter) ParseSignal(string, jsontext.Value) Signal { return Signal{} }

// BuildTurnStartReply implements Adapter.
func (StandardAdapter) BuildTurnStartReply(bool) any { return wire.None{} }

// CompactCommandList implements Adapter.
func (StandardAdapter) CompactCommandList(params jsontext.Value) jsontext.Value { return params }

// IsContextCleared implements Adapter.
func (StandardAdapter) IsContextCleared(jsontext.Value) bool { return false }

// ParseUsageUpdate implements Adapter.
func (StandardAdapter) ParseUsageUpdate(jsontext.Value) wire.TokenUsage { return wire.TokenUsage{} }

// ParseQuestions implements Adapter.
func (StandardAdapter) ParseQuestions(jsontext.Value) []wire.Object { return nil }

// BuildNewSessionMeta implements Adapter.
func (StandardAdapter) BuildNewSessionMeta(string) wire.Object { return nil }

// BuildSetModelMeta implements Adapter.
func (StandardAdapter) BuildSetModelMeta() wire.Object { return nil }

// ExplainNewSessionError implements Adapter.
func (StandardAdapter) ExplainNewSessionError(_ *Conn, err error) error { return err }

// PrepareRestore implements Adapter.
func (StandardAdapter) PrepareRestore(string) error { return nil }

// VerifyTranscript implements Adapter.
func (StandardAdapter) VerifyTranscript(string, []jsontext.Value) error { return nil }

// RewindLastTurn implements Adapter.
func (StandardAdapter) RewindLastTurn(context.Context, Session, time.Time) (bool, error) {
	return false, nil
}

// CloseSession implements Adapter.
func (StandardAdapter) CloseSession(ctx context.Context, session Session) error {
	if !session.Conn.HasSessionCapability("close") {
		return nil
	}
	_, err := session.Call(ctx, wire.CloseSession.Method, nil)
	return err
}

// DeleteSession implements Adapter.
func (StandardAdapter) DeleteSession(ctx context.Context, session Session) error {
	if !session.Conn.HasSessionCapability("delete") {
		return nil
	}
	_, err := session.Call(ctx, wire.DeleteSession.Method, nil)
	return err
}

// RemoveTranscript implements Adapter.
func (StandardAdapter) RemoveTranscript(string) (bool, error) { return false, nil }

// GetSessionReport implements Adapter.
func (StandardAdapter) GetSessionReport(context.Context, Session, Report) (wire.Object, error) {
	return nil, ErrNoExtensions
}

// ListBackgroundCommands implements Adapter.
func (StandardAdapter) ListBackgroundCommands(context.Context, Session) ([]string, error) {
	return nil, nil
}
