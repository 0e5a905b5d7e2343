package blackbox

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/fakeagent"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

type (
	frame       = rawclient.Frame
	joinOptions = rawclient.Options
	object      = map[string]any
)

const (
	rest      = rawclient.REST
	acpHTTP   = rawclient.HTTP
	webSocket = rawclient.WebSocket
)

// fixture adds streaming clients to testdaemon.Fixture.
type fixture struct{ *testdaemon.Fixture }

func startDaemon(t *testing.T, flags ...string) *fixture {
	t.Helper()
	return startDaemonWith(t, testdaemon.Options{Flags: flags})
}

func startDaemonWith(t *testing.T, opts testdaemon.Options) *fixture {
	t.Helper()
	return &fixture{testdaemon.NewFixture(t, opts)}
}

func runOnEachTransport(t *testing.T, test func(*testing.T, rawclient.Transport)) {
	t.Parallel()
	for _, transport := range rawclient.Transports {
		t.Run(string(transport), func(t *testing.T) {
			t.Parallel()
			test(t, transport)
		})
	}
}

func expectRejection(t *testing.T, err error, status int, code string) {
	t.Helper()
	if rejection, ok := errors.AsType[*wire.Error](err); !ok || rejection.Status != status || rejection.Code != code {
		t.Errorf("actual %#v, expected %d %s", err, status, code)
	}
}

// withProxy returns a copy of the fixture whose requests go through proxy.
func (d *fixture) withProxy(proxy *testdaemon.Proxy) *fixture {
	other := *d.Fixture
	other.Target.URL = proxy.URL
	return &fixture{&other}
}

// client is a connection to one session that tracks its cursor.
type client struct {
	*rawclient.Conn
	t         *testing.T
	sessionID string
	cursor    wire.Cursor
}

func (d *fixture) tryJoinSession(transport rawclient.Transport, s wire.Session, opts joinOptions) (*client, error) {
	conn, err := rawclient.Open(d.Ctx, d.Target, transport, s.SessionID, opts)
	c := &client{Conn: conn, t: d.T, sessionID: s.SessionID, cursor: s.Cursor}
	if opts.After != nil {
		c.cursor = *opts.After
	}
	return c, err
}

func (d *fixture) joinSession(transport rawclient.Transport, s wire.Session, opts joinOptions) *client {
	d.T.Helper()
	c, err := d.tryJoinSession(transport, s, opts)
	testutil.RequireNoError(d.T, err)
	return c
}

// joinNewSession creates a session and joins it over transport.
func (d *fixture) joinNewSession(transport rawclient.Transport) (wire.Session, *client) {
	d.T.Helper()
	s := d.CreateSession()
	return s, d.joinSession(transport, s, joinOptions{})
}

func (c *client) readFrame() frame {
	c.t.Helper()
	f, err := c.Next()
	if err != nil {
		c.t.Fatalf("after event %d: %v", c.cursor.LastEventID, err)
	}
	if f.ID != 0 {
		c.cursor.LastEventID = f.ID
	}
	return f
}

// readUntil returns the frames up to and including the first one that matches.
func (c *client) readUntil(matches func(frame) bool) (frames []frame, last frame) {
	c.t.Helper()
	for {
		last = c.readFrame()
		if frames = append(frames, last); matches(last) {
			return frames, last
		}
	}
}

func (c *client) waitForEvent(kind wire.EventType) frame {
	c.t.Helper()
	_, last := c.readUntil(matchType(kind))
	return last
}

func (c *client) sendPrompt(name, text string) {
	c.t.Helper()
	testutil.RequireNoError(c.t, c.Prompt(name, text))
}

// runTurn sends a prompt, and returns the agent's text and the turn's end event.
func (c *client) runTurn(text string) (string, frame) {
	c.t.Helper()
	c.sendPrompt("", text)
	frames, end := c.readUntil(isTurnEnd)
	return joinAgentText(frames), end
}

// expectTurn checks that the prompt text completes with the expected agent text.
func (c *client) expectTurn(text, expected string) {
	c.t.Helper()
	actual, end := c.runTurn(text)
	if actual != expected || end.ResultCode != wire.StopEndTurn {
		c.t.Errorf("%.100s: the agent's text is %.100q, expected %.100q; the end was %v", text, actual, expected, end)
	}
}

// readUntilClosed returns all frames until the connection closes.
func (c *client) readUntilClosed() (frames []frame, err error) {
	for {
		f, err := c.Next()
		if err != nil {
			return frames, err
		}
		frames = append(frames, f)
		c.cursor.LastEventID = max(c.cursor.LastEventID, f.ID)
	}
}

func matchType(kind wire.EventType) func(frame) bool {
	return func(f frame) bool { return f.Type == kind }
}
func isTurnEnd(f frame) bool { return f.Type.EndsTurn() }
func isChunk(f frame) bool   { return f.Update == wire.UpdateAgentChunk }

func filterFrames(frames []frame, matches func(frame) bool) []frame {
	return slices.DeleteFunc(slices.Clone(frames), func(f frame) bool { return !matches(f) })
}

func joinAgentText(frames []frame) string {
	var text strings.Builder
	for _, f := range filterFrames(frames, isChunk) {
		text.WriteString(f.Text)
	}
	return text.String()
}

// expectChunks checks that the frames hold the numbered chunks 1 to n, each once and in order.
func expectChunks(t *testing.T, frames []frame, n int) {
	t.Helper()
	count := 0
	for _, f := range filterFrames(frames, isChunk) {
		if chunk, ok := fakeagent.ParseChunk(f.Text); ok {
			if count++; chunk.Number != count {
				t.Fatalf("chunk %d is %v", count, f)
			}
		}
	}
	testutil.ExpectEqual(t, "chunks", count, n)
}
