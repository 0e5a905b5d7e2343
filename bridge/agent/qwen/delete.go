package qwen

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
)

// methodDeleteSession is the extension method of the versions that lack ACP's session/delete.
const methodDeleteSession = "deleteSession"

// DeleteSession implements agent.Adapter.
func (a Adapter) DeleteSession(ctx context.Context, session agent.Session) error {
	if session.Conn.HasSessionCapability("delete") || !a.HasExtensions(session.Conn) {
		return a.StandardAdapter.DeleteSession(ctx, session)
	}
	_, err := session.Call(ctx, methodDeleteSession, nil)
	return err
}

// RemoveTranscript implements agent.Adapter.
func (a Adapter) RemoveTranscript(agentSessionID string) (isRemoved bool, err error) {
	path, isValid := getTranscriptPath(a.Workspace, agentSessionID)
	if a.Workspace == "" || !isValid {
		return false, nil
	}
	// Qwen Code keeps the title and other data beside the transcript, in files whose names start with the session id.
	dir := filepath.Dir(path)
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), agentSessionID+".") {
			isRemoved, err = true, errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	return isRemoved, err
}
