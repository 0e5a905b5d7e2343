package agent

import (
	"context"
	"encoding/json/jsontext"
	"maps"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Session is one session in one agent process.
type Session struct {
	Conn *Conn
	// ID is the agent's id for the session, which can differ from the id that clients use.
	ID string
}

// Call sends a request whose params are members and the session's id, and waits for the result.
func (s Session) Call(ctx context.Context, method string, members map[string]any) (jsontext.Value, error) {
	return s.Conn.Call(ctx, method, s.BuildParams(members))
}

// CallForObject is Call for a result that is a JSON object. Any other result counts as an empty object.
func (s Session) CallForObject(ctx context.Context, method string, members map[string]any) (wire.Object, error) {
	result, err := s.Call(ctx, method, members)
	object := wire.Object{}
	if err == nil && result.Kind() == '{' {
		err = wire.Unmarshal(result, &object)
	}
	return object, err
}

// BuildParams returns a copy of members with the session's id added.
func (s Session) BuildParams(members map[string]any) map[string]any {
	params := map[string]any{}
	maps.Copy(params, members)
	params["sessionId"] = s.ID
	return params
}

// SendCancel sends session/cancel.
func (s Session) SendCancel() {
	s.Conn.Notify(wire.Cancel.Method, wire.MustMarshal(wire.SessionRef{SessionID: s.ID}))
}

// WithCallTimeout returns a context for one call to the agent. A timeout of zero means none.
func WithCallTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}
