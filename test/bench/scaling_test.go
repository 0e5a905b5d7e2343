//go:build bench && linux

package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client"
	"qwenworkspace.dev/qwen-workspaces/client/connector"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/modelproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// scaling is one feature through one interface, at two sizes.
type scaling struct {
	name, per    string
	small, large int
	// measure returns the total wall time for size, in µs.
	measure func(ctx context.Context, t *testing.T, s *server, size int) float64
}

var scalings = []scaling{
	{"A turn, REST", "event", 1000, 1_000_000, measureTurn(dialREST)},
	{"A turn, /acp HTTP", "event", 1000, 1_000_000, measureTurn(dialHTTP)},
	{"A turn, WebSocket", "event", 1000, 1_000_000, measureTurn(dialWebSocket)},
	{"A turn, `connect`", "event", 1000, 200_000, measureTurn(dialConnector)},
	{"A turn, Go client on REST", "event", 1000, 200_000, measureClientTurn(client.NewREST)},
	{"A turn, Go client on /acp HTTP", "event", 1000, 200_000, measureClientTurn(client.NewACPHTTP)},
	{"A turn, Go client on WebSocket", "event", 1000, 200_000, measureClientTurn(client.NewWebSocket)},
	{"One chunk, REST", "KB", 64, 8000, measureLargeChunk(dialREST)},
	{"One chunk, WebSocket", "KB", 64, 8000, measureLargeChunk(dialWebSocket)},
	{"One chunk, `connect`", "KB", 64, 8000, measureLargeChunk(dialConnector)},
	{"Escapes and other scripts, as a prompt and back", "KB", 64, 8000, measureEscapedText},
	{"Replay, REST", "event", 1000, 1_000_000, measureReplay},
	{"Load, REST", "event", 1000, 1_000_000, measureRESTLoad},
	{"`session/load`, WebSocket", "event", 1000, 1_000_000, measureWebSocketLoad},
	{"Restart, until an old session has taken a prompt", "run", 1000, 1_000_000, measureRestart},
	{"A page of the session list", "stored session", 50, 1000, measureSessionList("")},
	{"A session search with no match", "stored session", 100, 5000, measureSessionList("?search=absent")},
	{"Glob", "file", 2000, 200_000, func(ctx context.Context, _ *testing.T, s *server, files int) float64 { return timeGlob(ctx, s, files) }},
	{"Markdown", "KB", 4, 200, measureMarkdown},
	{"The model endpoint", "chunk", 100, 20_000, measureModelEndpoint},
}

// TestScalingWithInputSize prints what each feature costs for each unit of a small and of a large input.
func TestScalingWithInputSize(t *testing.T) {
	table := "| Feature | Per | Small | Large |\n|---|---|--:|--:|\n"
	for _, feature := range scalings {
		sizes := []int{feature.small, feature.large}
		if testing.Short() {
			sizes = sizes[:1]
		}
		table += fmt.Sprintf("| %s | %s |", feature.name, feature.per)
		for _, size := range sizes {
			t.Run(fmt.Sprint(strings.ReplaceAll(feature.name, "/", ""), " ", size), func(t *testing.T) {
				var cost float64
				if err := recoverError(func() { cost = feature.measure(t.Context(), t, launchServer(t, qwend, t.TempDir()), size) }); err != nil {
					t.Fatal(err)
				}
				if feature.per != "run" {
					cost /= float64(size)
				}
				table += fmt.Sprintf(" %s µs (%d) |", formatNumber(cost), size)
			})
		}
		table += "\n"
	}
	fmt.Print("\n", table, "\n")
}

// measureDuration returns the median duration of work in µs, or that of one run if it exceeds 500 ms.
func measureDuration(work func()) float64 {
	if once := measureWallTime(1, work); once > toMicroseconds(time.Second/2) {
		return once
	}
	return measureMedian(func() float64 { return measureWallTime(1, work) })
}

type measurement = func(context.Context, *testing.T, *server, int) float64

func measureTurn(dial transport) measurement {
	return func(ctx context.Context, _ *testing.T, s *server, chunks int) float64 {
		session := dial(ctx, s)
		return measureDuration(func() { session.streamChunks(chunks) })
	}
}

// dialConnector acts as an editor on the connector's stdio.
func dialConnector(ctx context.Context, target *server) *session {
	input, toConnector := io.Pipe()
	fromConnector, output := io.Pipe()
	go func() {
		output.CloseWithError(connector.Run(ctx, input, output, connector.Options{Resolver: client.Static(target.url, testdaemon.Token)}))
	}()
	context.AfterFunc(ctx, func() { _ = toConnector.Close() })
	t := newStreamCounter()
	go t.readLines(fromConnector, "")
	send := func(message string) { testutil.Must(fmt.Fprintln(toConnector, message)) }
	send(initialize)
	return openACP(t, "/home/editor/project", send)
}

func measureClientTurn(transport func(client.Config) client.Transport) measurement {
	return func(ctx context.Context, _ *testing.T, s *server, chunks int) float64 {
		c := client.New(transport(client.Config{Resolver: client.Static(s.url, testdaemon.Token)}))
		defer c.Close()
		session := testutil.Must(c.CreateSession(ctx, wire.CreateSessionParams{}))
		return measureDuration(func() {
			for _, err := range c.Turn(ctx, client.Text(session.SessionID, fmt.Sprint("@chunks ", chunks))) {
				panicOnError(err)
			}
		})
	}
}

func measureLargeChunk(dial transport) measurement {
	return func(ctx context.Context, _ *testing.T, s *server, kilobytes int) float64 {
		session := dial(ctx, s)
		return measureDuration(func() { session.runTurn(fmt.Sprint("@size ", kilobytes*1000), 1) })
	}
}

func repeatText(text string, kilobytes int) string {
	return strings.Repeat(text, kilobytes*1000/len(text))
}

func measureEscapedText(ctx context.Context, _ *testing.T, s *server, kilobytes int) float64 {
	session, text := dialREST(ctx, s), repeatText("\"C:\\tmp\"\t通义千问 привет مرحبا 🙂\n", kilobytes)
	return measureDuration(func() { session.runTurn(text, 1) })
}

func createHistory(ctx context.Context, s *server, chunks int) *session {
	session := dialREST(ctx, s)
	session.streamChunks(chunks)
	return session
}

func measureReplay(ctx context.Context, _ *testing.T, s *server, chunks int) float64 {
	return measureDuration(createHistory(ctx, s, chunks).replayHistory)
}

func measureRESTLoad(ctx context.Context, _ *testing.T, s *server, chunks int) float64 {
	id := createHistory(ctx, s, chunks).id
	return measureDuration(func() { testutil.Must(fetchBody(ctx, http.MethodPost, s.url+"/session/"+id+"/load", "")) })
}

func measureWebSocketLoad(ctx context.Context, _ *testing.T, s *server, chunks int) float64 {
	id, t, loads := createHistory(ctx, s, chunks).id, newStreamCounter(), 0
	send := dialSocket(ctx, s, t)
	return measureDuration(func() {
		loads++
		send(encodeRequest("session/load", fmt.Sprintf(`"sessionId":%q,"cwd":"/","mcpServers":[]`, id)))
		t.waitUntil(func() bool { return t.chunkCount >= loads*chunks })
	})
}

func measureRestart(ctx context.Context, t *testing.T, s *server, chunks int) float64 {
	id := createHistory(ctx, s, chunks).id
	return measureMedian(func() float64 {
		s.stopProcess()
		return measureWallTime(1, func() {
			s.startProcess(t)
			testutil.Must(fetchBody(ctx, http.MethodPost, s.url+"/session/"+id+"/prompt", `{"prompt":[{"type":"text","text":"@nop"}]}`))
		})
	})
}

func measureSessionList(query string) measurement {
	return func(ctx context.Context, _ *testing.T, s *server, sessions int) float64 {
		repeatWork(sessions, func() { testutil.Must(fetchBody(ctx, http.MethodPost, s.url+"/session", `{"sessionScope":"thread"}`)) })()
		return measureDuration(func() { testutil.Must(fetchBody(ctx, http.MethodGet, s.url+"/workspace/-/sessions"+query, "")) })
	}
}

func measureMarkdown(ctx context.Context, _ *testing.T, s *server, kilobytes int) float64 {
	text := repeatText("## Plan\n\n- **Read** `main.go`, see [the docs](https://example.com)\n\n```go\nfmt.Println()\n```\n\n", kilobytes)
	body := string(wire.MustMarshal(wire.MarkdownParams{Texts: []string{text}}))
	return measureDuration(func() { testutil.Must(fetchBody(ctx, http.MethodPost, s.url+"/markdown", body)) })
}

// measureModelEndpoint times a model that flushes each chunk, as read through the endpoint that adds the key.
func measureModelEndpoint(ctx context.Context, t *testing.T, _ *server, chunks int) float64 {
	chunk := []byte(`data: {"choices":[{"index":0,"delta":{"content":"a word "}}]}` + "\n\n")
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		repeatWork(chunks, func() {
			testutil.Must(w.Write(chunk))
			w.(http.Flusher).Flush()
		})()
	}))
	t.Cleanup(model.Close)
	endpoint := testutil.Must(credentialproxy.Start(ctx, credentialproxy.Config{
		Endpoint: credentialproxy.Endpoint{Placeholder: credentialproxy.NewPlaceholder()},
		Model:    modelproxy.Config{BaseURL: model.URL + "/v1", Key: "benchmark-key"},
		Log:      slog.Default(),
	})).Endpoint()
	return measureDuration(func() {
		answer := testutil.Must(fetchBody(ctx, http.MethodPost, "http://"+endpoint.Address()+"/v1/chat/completions", "{}", "Authorization", "Bearer "+endpoint.Placeholder))
		if bytes.Count(answer, chunk) != chunks {
			panic("chunks were lost")
		}
	})
}
