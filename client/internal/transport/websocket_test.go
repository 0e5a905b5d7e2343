package transport

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/coder/websocket"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestDialCancelledDuringInitializeResponseReturnsNoClosedSocket(t *testing.T) {
	cancelFuncs := make(chan context.CancelFunc, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		cancelDial := <-cancelFuncs
		defer cancelDial()
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = conn.CloseNow() }()
		_, _, _ = conn.Read(r.Context())
		_ = conn.Write(r.Context(), websocket.MessageText, []byte(`{"jsonrpc":"2.0","id":0,"result":{"agentCapabilities":{"_meta":{"qwen":{"clientId":"c"}}}}}`))
		cancelDial()
		_, _, _ = conn.Read(r.Context())
	}))
	defer server.Close()
	peer := testutil.Must(NewPeer(PeerOptions{URL: server.URL, Token: "token", HTTPClient: server.Client()}))
	for range 200 {
		ctx, cancel := context.WithCancel(t.Context())
		cancelFuncs <- cancel
		socket, _, err := DialWebSocket(ctx, peer, []byte("{}"))
		if err == nil {
			socket.SendMessage("", []byte("{}")) // The server disconnects after this message.
			if err = socket.ReadMessages(func([]byte) error { return nil }); !errors.Is(err, ErrClosed) {
				t.Fatalf("ReadMessages returned %v, expected ErrClosed", err)
			}
		} else if !errors.Is(err, context.Canceled) {
			t.Fatal(err)
		}
	}
}
