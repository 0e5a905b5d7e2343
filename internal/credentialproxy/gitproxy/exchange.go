package gitproxy

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strconv"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
)

// dumbEndpointPattern matches the files that git fetches from a server without the smart protocol.
var dumbEndpointPattern = lazyregexp.New(`^(HEAD|objects/(info/packs|[0-9a-f]{2}/[0-9a-f]+|pack/pack-[0-9a-f]+\.(pack|idx)))$`)

// forwardedResponseHeaders are the server's headers that reach the client.
var forwardedResponseHeaders = []string{"Content-Type", "Content-Range"}

// exchange serves one request for one admitted repository.
type exchange struct {
	writer     http.ResponseWriter
	request    *http.Request
	client     httpClient
	server     gitServer
	pushPolicy PushPolicy
	transfers  transferCipher
}

// serveEndpoint dispatches on endpoint, which is relative to the repository. It returns an error only before it has written a response.
func (e *exchange) serveEndpoint(endpoint string) error {
	isGet, isPost := e.request.Method == http.MethodGet, e.request.Method == http.MethodPost
	service := e.request.URL.Query().Get("service")
	if service == receivePack || endpoint == receivePack {
		if err := e.checkPushIsEnabled(); err != nil {
			return err
		}
	}
	switch token, isTransfer := strings.CutPrefix(endpoint, lfsTransferPrefix); {
	case isGet && endpoint == refsEndpoint && (service == uploadPack || service == receivePack):
		return e.forwardRequest(serviceRequest{endpoint: endpoint, service: service})
	case isPost && (endpoint == uploadPack || endpoint == receivePack):
		return e.serveService(endpoint)
	case isGet && dumbEndpointPattern().MatchString(endpoint):
		return e.forwardRequest(serviceRequest{endpoint: endpoint})
	case isPost && endpoint == lfsBatchEndpoint:
		return e.serveLFSBatch()
	case isTransfer:
		return e.serveLFSTransfer(token)
	}
	return errNotGitRequest
}

// errNotGitRequest has the status from which git-lfs concludes that the server has no file locking.
var errNotGitRequest = newStatusError(http.StatusNotFound, "the credential proxy serves only git fetch, git push and LFS transfers")

func (e *exchange) checkPushIsEnabled() error {
	if e.client.repository.access != authenticatedWrite {
		return newStatusError(http.StatusForbidden, "the submodule %s is read-only: only the repository of spec.git.url accepts a push", e.client.repository.remote)
	}
	if !e.pushPolicy.admitsAnyPush() {
		return newStatusError(http.StatusForbidden, "this workspace may not push: list the branches that it may push in spec.git.pushBranches")
	}
	return nil
}

// serveService forwards a POST request to service, unless it is a push that the policy rejects.
func (e *exchange) serveService(service string) error {
	request := serviceRequest{endpoint: service, service: service, body: e.request.Body, bodyLength: e.request.ContentLength}
	if e.request.Header.Get("Content-Encoding") == "gzip" {
		decompressed, err := gzip.NewReader(e.request.Body)
		if err != nil {
			return newStatusError(http.StatusBadRequest, "invalid request body: %v", err)
		}
		request.body, request.bodyLength = decompressed, -1
	}
	if service == uploadPack || e.pushPolicy.AllowAll {
		return e.forwardRequest(request)
	}

	push, err := readPushRequest(request.body)
	if err != nil {
		return newStatusError(http.StatusForbidden, "the push was rejected: %v", err)
	}
	if reasons := e.pushPolicy.findRejections(push); reasons != nil {
		// Git reads the response only after it has sent the whole pack.
		_, _ = io.Copy(io.Discard, request.body)
		e.writer.Header().Set("Content-Type", "application/x-"+receivePack+"-result")
		_, _ = e.writer.Write(push.encodeRejection(reasons))
		return nil
	}
	request.body = io.MultiReader(bytes.NewReader(push.encoded), request.body)
	return e.forwardRequest(request)
}

func (e *exchange) forwardRequest(request serviceRequest) error {
	request.header = e.request.Header
	response, err := e.server.sendRequest(e.request.Context(), request)
	if err != nil {
		return err
	}
	e.streamResponse(response)
	return nil
}

// streamResponse copies a successful response to the client as it arrives, and closes its body.
func (e *exchange) streamResponse(response *http.Response) {
	defer response.Body.Close()
	copyHeaders(e.writer.Header(), response.Header, forwardedResponseHeaders)
	if response.ContentLength >= 0 {
		e.writer.Header().Set("Content-Length", strconv.FormatInt(response.ContentLength, 10))
	}
	e.writer.WriteHeader(response.StatusCode)
	if _, err := io.Copy(flushingWriter{e.writer}, response.Body); err != nil {
		panic(http.ErrAbortHandler) // The client must not take a truncated body for a complete one.
	}
}

// flushingWriter flushes after each write, so that progress and keep-alive packets reach git.
type flushingWriter struct{ writer http.ResponseWriter }

func (w flushingWriter) Write(p []byte) (int, error) {
	count, err := w.writer.Write(p)
	if err != nil {
		return count, err
	}
	return count, http.NewResponseController(w.writer).Flush()
}
