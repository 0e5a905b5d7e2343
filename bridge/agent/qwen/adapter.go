package qwen

import (
	"cmp"
	"context"
	"encoding/json/jsontext"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

// Qwen Code's extension methods for sessions.
const (
	methodCloseSession      = "qwen/control/session/close"
	methodSessionReport     = "qwen/status/session/" // Followed by an agent.Report.
	methodStartTurn         = "_qwencode/start_turn"
	methodEndTurn           = "_qwencode/end_turn"
	methodModeUpdate        = "qwen/notify/session/mode-update"
	methodModelUpdate       = "qwen/notify/session/model-update"
	methodTitleUpdate       = "qwen/notify/session/title-update"
	methodRecordingDegraded = "qwen/notify/session/recording-degraded"
)

// Adapter is the agent.Adapter for Qwen Code. It sends extension requests only to
// a process that identifies itself as Qwen Code, so it also works with any other agent.
type Adapter struct {
	agent.StandardAdapter
	// Workspace is the directory in which sessions run. If it is empty, PrepareRestore does nothing.
	Workspace string
}

// HasExtensions implements agent.Adapter.
func (Adapter) HasExtensions(conn *agent.Conn) bool {
	return conn.Info.AgentInfo != nil && conn.Info.AgentInfo.Name == "qwen-code"
}

// IsPrivateMethod implements agent.Adapter. Qwen Code ignores a leading underscore in a method name.
func (Adapter) IsPrivateMethod(method string) bool {
	namespace, _, _ := strings.Cut(strings.TrimLeft(method, "_"), "/")
	return slices.Contains([]string{"qwen", "qwencode", "craft"}, namespace)
}

// BuildClientCapabilitiesMeta implements agent.Adapter. Without this capability, Qwen Code
// offers no way to answer a multi-select question or several questions at once.
func (Adapter) BuildClientCapabilitiesMeta() wire.Object {
	return wire.Object{"qwen.structuredQuestions": jsontext.Value("true")}
}

// RefineError implements agent.Adapter. Qwen Code's message is often only
// "Internal error", even for a user's mistake, with the cause in data.details.
func (Adapter) RefineError(err *wire.Error, data jsontext.Value) {
	var members struct {
		Details   string `json:"details"`
		ErrorKind string `json:"errorKind"`
	}
	_ = wire.Unmarshal(data, &members) // data has no fixed schema.
	switch details := strings.TrimPrefix(members.Details, "Slash command not supported in ACP integration: "); {
	case details == "":
	case err.Message == "Internal error":
		err.Message = details
	default:
		err.Message += ": " + details
	}
	if strings.Contains(err.Message, "approval modes in an untrusted folder") {
		err.Message += "; qwend enables these modes only when it runs the npm package of Qwen Code on Node.js 22.15 or later; " +
			"otherwise set spec.agent.trustRepository"
	}
	if members.ErrorKind != "" {
		err.Code = members.ErrorKind
	}
}

// ParseSignal implements agent.Adapter.
func (Adapter) ParseSignal(method string, params jsontext.Value) agent.Signal {
	switch method {
	case methodStartTurn:
		return parseTurnSignal(agent.SignalTurnStart, params)
	case methodEndTurn:
		return parseTurnSignal(agent.SignalTurnEnd, params)
	case methodModeUpdate, methodModelUpdate, methodTitleUpdate:
		return agent.Signal{Kind: agent.SignalSessionChange}
	case methodRecordingDegraded:
		return agent.Signal{Kind: agent.SignalRecordingFailure}
	}
	return agent.Signal{}
}

func parseTurnSignal(kind agent.SignalKind, params jsontext.Value) agent.Signal {
	var members struct {
		TurnID string `json:"turnId"`
		Reason string `json:"reason"`
	}
	_ = wire.Unmarshal(params, &members) // Both members are optional.
	return agent.Signal{Kind: kind, TurnID: members.TurnID, StopReason: members.Reason}
}

// BuildTurnStartReply implements agent.Adapter.
func (Adapter) BuildTurnStartReply(isAccepted bool) any {
	return map[string]bool{"accepted": isAccepted}
}

// CompactCommandList implements agent.Adapter. It removes the bodies of all skills, about 500 KiB.
func (Adapter) CompactCommandList(params jsontext.Value) jsontext.Value {
	var notification struct {
		Update struct {
			Meta    wire.Object `json:"_meta"`
			Unknown wire.Object `json:",embed"`
		} `json:"update"`
		Unknown wire.Object `json:",embed"`
	}
	const skillBodiesMember = "availableSkillDetails"
	if wire.Unmarshal(params, &notification) != nil || notification.Update.Meta[skillBodiesMember] == nil {
		return params
	}
	delete(notification.Update.Meta, skillBodiesMember)
	return wire.MustMarshal(notification)
}

// ParseQuestions implements agent.Adapter.
func (Adapter) ParseQuestions(toolCall jsontext.Value) []wire.Object {
	var members struct {
		Meta struct {
			Questions []wire.Object `json:"qwenQuestions"`
		} `json:"_meta"`
	}
	_ = wire.Unmarshal(toolCall, &members) // Most tool calls have no questions.
	return members.Meta.Questions
}

// BuildNewSessionMeta implements agent.Adapter.
func (Adapter) BuildNewSessionMeta(sessionID string) wire.Object {
	return wire.Object{wire.MetaSessionID: wire.AppendString(nil, sessionID)}
}

// BuildSetModelMeta implements agent.Adapter. Without this member, Qwen Code
// makes the model the default of every later session.
func (Adapter) BuildSetModelMeta() wire.Object {
	return wire.Object{"qwen.session.modelPersistDefault": jsontext.Value("false")}
}

// ExplainNewSessionError implements agent.Adapter. Qwen Code's own advice is to
// log in with its command line, which the users of a workspace cannot run.
func (a Adapter) ExplainNewSessionError(conn *agent.Conn, err error) error {
	if a.HasExtensions(conn) && agent.GetRPCCode(err) == wire.RPCAuthRequired {
		wire.AsError(err).Message = "Authentication required: the agent has no model. " +
			"Give the workspace a spec.model, or qwend --model and --model-base-url"
	}
	return err
}

// PrepareRestore implements agent.Adapter.
func (a Adapter) PrepareRestore(agentSessionID string) error {
	if a.Workspace == "" {
		return nil
	}
	return RepairTranscript(a.Workspace, agentSessionID)
}

// CloseSession implements agent.Adapter.
func (a Adapter) CloseSession(ctx context.Context, session agent.Session) error {
	if session.Conn.HasSessionCapability("close") || !a.HasExtensions(session.Conn) {
		return a.StandardAdapter.CloseSession(ctx, session)
	}
	_, err := session.Call(ctx, methodCloseSession, nil)
	return err
}

// GetSessionReport implements agent.Adapter.
func (a Adapter) GetSessionReport(ctx context.Context, session agent.Session, report agent.Report) (wire.Object, error) {
	if !a.HasExtensions(session.Conn) {
		return nil, agent.ErrNoExtensions
	}
	return session.CallForObject(ctx, methodSessionReport+string(report), nil)
}

// ListBackgroundCommands implements agent.Adapter.
func (a Adapter) ListBackgroundCommands(ctx context.Context, session agent.Session) (descriptions []string, err error) {
	report, err := a.GetSessionReport(ctx, session, agent.ReportTasks)
	if err != nil {
		return nil, err
	}
	var tasks []struct {
		Status  string `json:"status"`
		Command string `json:"command"`
		Label   string `json:"label"`
	}
	_ = wire.Unmarshal(report["tasks"], &tasks) // A report without tasks means that none is running.
	for _, task := range tasks {
		if task.Status == "running" {
			descriptions = append(descriptions, cmp.Or(task.Command, task.Label, "unnamed task"))
		}
	}
	return descriptions, nil
}
