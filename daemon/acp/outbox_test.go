package acp

import (
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestUnsentAgentRequestIsNotSentOnNextStream(t *testing.T) {
	c := newHTTPConnection(&Options{}, "connection", wire.Identity{}, connectionParams{Dialect: dialectStandard})
	f := c.feeds.acquireFeed("session")
	reader := testutil.Must(openFeedReader(t.Context(), f, nil))
	streamEnded := f.enqueueAgentRequest([]byte("request"))
	f.enqueueFrame([]byte("response"))
	reader.close()
	<-streamEnded
	if entries := f.outbox.entries; len(entries) != 1 || string(entries[0].frame) != "response" || c.backlog.count.Load() != 1 {
		t.Errorf("outbox = %v and backlog count = %d, expected only the response", entries, c.backlog.count.Load())
	}
}
