package acp

import (
	"bytes"
	"encoding/json/jsontext"
	"sync"
)

// feedSet holds the feeds of one connection.
type feedSet struct {
	// control is the feed of the messages that belong to no session.
	control *feed
	newFeed func(sessionID string) *feed

	mu        sync.Mutex
	bySession map[string]*countedFeed
}

type countedFeed struct {
	feed     *feed
	refCount int
}

func newFeedSet(newFeed func(sessionID string) *feed) *feedSet {
	return &feedSet{control: newFeed(""), newFeed: newFeed, bySession: map[string]*countedFeed{}}
}

// acquireFeed returns the feed of sessionID, which is kept at least until release.
func (s *feedSet) acquireFeed(sessionID string) *feed {
	if sessionID == "" {
		return s.control
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.bySession[sessionID]
	if entry == nil {
		entry = &countedFeed{feed: s.newFeed(sessionID)}
		s.bySession[sessionID] = entry
	}
	entry.refCount++
	return entry.feed
}

// releaseFeed drops a reference to f, and removes f if it is unreferenced and idle.
func (s *feedSet) releaseFeed(f *feed) {
	if f == s.control {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	entry := s.bySession[f.sessionID]
	if entry.refCount--; entry.refCount == 0 && f.isIdle() {
		delete(s.bySession, f.sessionID)
	}
}

func (s *feedSet) removeIfIdle(sessionID string) { s.releaseFeed(s.acquireFeed(sessionID)) }

func (s *feedSet) hasUnansweredPrompt() bool {
	_, promptID := s.findPrompt(func(promptRequest) bool { return true })
	return promptID != ""
}

// findUnansweredPrompt returns the session and prompt of the request with the given JSON-RPC id, or empty strings.
func (s *feedSet) findUnansweredPrompt(requestID jsontext.Value) (sessionID, promptID string) {
	return s.findPrompt(func(prompt promptRequest) bool { return bytes.Equal(prompt.requestID, requestID) })
}

func (s *feedSet) findPrompt(match func(promptRequest) bool) (sessionID, promptID string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sessionID, entry := range s.bySession {
		if promptID := entry.feed.findUnansweredPrompt(match); promptID != "" {
			return sessionID, promptID
		}
	}
	return "", ""
}
