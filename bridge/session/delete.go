package session

import (
	"context"
	"errors"
	"io/fs"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
)

// Delete closes the session id, calls deleteInAgent with each id that the agent has known it by, and then
// removes its files. It does not read the session's log. If it fails, the session is kept, so it can be retried.
func (m *Manager) Delete(ctx context.Context, id string, deleteInAgent func(agentSessionIDs []string) error) (existed bool, err error) {
	err = m.cache.removeSession(ctx, id, func(s *Session, isLoaded bool) (isUnloaded bool, err error) {
		record, readErr := m.config.Store.Read(id)
		existed = isLoaded || !errors.Is(readErr, fs.ErrNotExist)
		if isLoaded {
			if err := s.Close(ctx, wire.ClosedByDeletion, wire.CallerFrom(ctx)); err != nil {
				return false, err
			}
			record = s.Metadata.Record()
		} else if readErr != nil {
			record = catalog.Record{AgentID: id}
		}
		if existed {
			if err := deleteInAgent(record.ListAgentIDs()); err != nil {
				return false, err
			}
		}
		if isLoaded {
			s.Metadata.Discard()
			_ = s.closeFiles() // An unwritten event does not matter: the log is deleted next.
		}
		return true, m.config.Store.Remove(id)
	})
	return existed, err
}

// removeSession calls destroy while every other use of id waits, and drops the session from memory
// if destroy has unloaded it. Operations and subscribers that still hold it see a closed session.
func (c *cache[S]) removeSession(ctx context.Context, id string, destroy func(session S, isLoaded bool) (isUnloaded bool, err error)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	e, err := c.waitForEntryLocked(ctx, id)
	if err != nil {
		return err
	}
	if e == nil {
		e = &entry[S]{id: id}
		c.entries[id] = e
	}
	defer c.beginTransitionLocked(e)()
	wasLoaded, isUnloaded := e.isLoaded, false
	c.runUnlocked(func() { isUnloaded, err = destroy(e.session, wasLoaded) })
	if isUnloaded || !wasLoaded {
		e.isLoaded, e.hasSlot = false, false
		e.idleTimer.Stop()
		delete(c.entries, id)
	}
	return err
}
