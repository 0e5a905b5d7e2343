package bridge

import (
	"context"
	"io"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/history"
)

// LoadedSession is a wire.LoadedSession whose history is read from the log while it is written.
type LoadedSession struct {
	wire.Session
	writeJSON func(io.Writer) error
}

// WriteJSON writes the encoded wire.LoadedSession to out. It fails once the context of Load has ended.
func (l *LoadedSession) WriteJSON(out io.Writer) error { return l.writeJSON(out) }

// Load joins a session and returns the newest part of its history.
func (o *SessionOperations) Load(ctx context.Context, params *wire.RestoreParams) (*LoadedSession, error) {
	joined, err := o.Resume(ctx, params)
	if err != nil {
		return nil, err
	}
	return &LoadedSession{Session: *joined, writeJSON: func(out io.Writer) error { return o.writeLoadedSession(ctx, joined, out) }}, nil
}

func (o *SessionOperations) writeLoadedSession(ctx context.Context, joined *wire.Session, out io.Writer) error {
	log, release, err := o.manager.AcquireJournal(ctx, joined.SessionID)
	if err != nil {
		return err
	}
	defer release()
	window, err := history.SelectWindow(ctx, log, joined.LastEventID, o.options.MaxHistoryBytes)
	if err != nil {
		return err
	}
	members := wire.MustMarshal(joined)
	members[len(members)-1] = ',' // Replace the closing brace, to continue the object.
	if _, err := out.Write(members); err != nil {
		return err
	}
	if err := window.WriteMembers(ctx, out); err != nil {
		return err
	}
	_, err = io.WriteString(out, "}")
	return err
}
