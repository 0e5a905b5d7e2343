package session

import (
	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// resumeAsViewer is Resume for a viewer. It changes nothing: the session is neither restored in the
// agent nor reopened, its record does not list the client, and the caller's MCP servers are ignored.
func (s *Session) resumeAsViewer(caller wire.Caller, params *wire.RestoreParams) (*wire.Session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Metadata.IsClosed() && params.Meta.Qwen.Cursor != nil {
		return nil, NewNotFoundError(s.ID()).With("closed", true)
	}
	observed := &wire.Session{ClientID: s.Metadata.SelectClientID(caller), Attached: s.binding.IsBoundLocked()}
	s.fillSessionInfoLocked(observed)
	return observed, nil
}
