package transport

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

func parseTestResponse(status int, hasDaemonHeader bool, body []byte) error {
	response := &http.Response{StatusCode: status, Status: http.StatusText(status), Header: http.Header{}, Body: io.NopCloser(bytes.NewReader(body))}
	if hasDaemonHeader {
		response.Header.Set(wire.HeaderDaemon, "dev")
	}
	return parseErrorResponse(response)
}

func TestErrorResponsesAreClassified(t *testing.T) {
	for _, test := range []struct {
		status                             int
		hasDaemonHeader                    bool
		body                               string
		fromDaemon, transient, undelivered bool
	}{
		{404, false, "404 page not found", false, true, true},
		{404, false, `{"error":"Not Found","path":"/"}`, false, true, true},
		{503, false, "no healthy upstream", false, true, false},
		{524, false, "", false, true, false},
		{403, false, "<html>", false, false, true},
		{404, true, `{"error":"m","code":"session_not_found"}`, true, false, true},
		{404, false, `{"error":"m","requestId":"r"}`, true, false, true},
		{401, false, `{"error":"Unauthorized"}`, true, true, true},
		{408, true, `{"error":"m","code":"request_cancelled"}`, true, false, false},
		{409, true, `{"error":"m","code":"idempotency_key_conflict"}`, true, false, true},
		{500, true, `{"error":"m","code":"internal_error"}`, true, false, false},
		{503, true, `{"error":"m","code":"daemon_draining"}`, true, true, true},
		{503, true, `{"error":"m","code":"prompt_queue_full"}`, true, false, false},
		{503, true, `{"error":"m","code":"workspace_suspended"}`, true, false, true},
		{404, true, `{"jsonrpc":"2.0","id":1,"error":{"code":-32600,"message":"m","data":{"code":"connection_not_found"}}}`, true, true, true},
	} {
		err := parseTestResponse(test.status, test.hasDaemonHeader, []byte(test.body))
		_, fromDaemon := errors.AsType[*wire.Error](err)
		if fromDaemon != test.fromDaemon || IsTransient(err) != test.transient || IsUndelivered(err) != test.undelivered {
			t.Errorf("%+v: fromDaemon = %v, transient = %v, undelivered = %v", test, fromDaemon, IsTransient(err), IsUndelivered(err))
		}
	}
}

func FuzzErrorResponseHasMessage(f *testing.F) {
	f.Add(true, []byte(`{"error":"e","code":-32603,"errorKind":"k"}`))
	f.Add(false, []byte(`{"error":{"code":1,"data":null}}`))
	f.Fuzz(func(t *testing.T, hasDaemonHeader bool, body []byte) {
		if err := parseTestResponse(http.StatusNotFound, hasDaemonHeader, body); err.Error() == "" {
			t.Errorf("%#v has an empty message", err)
		}
	})
}
