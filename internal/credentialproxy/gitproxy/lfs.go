package gitproxy

import (
	"bytes"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"strings"
)

const (
	lfsMediaType      = "application/vnd.git-lfs+json"
	lfsEndpointPrefix = "info/lfs/"
	lfsBatchEndpoint  = lfsEndpointPrefix + "objects/batch"
	// lfsTransferPrefix is followed by an encrypted transfer.
	lfsTransferPrefix = lfsEndpointPrefix + "transfers/"

	// maxBatchBytes bounds a batch request and its response. git-lfs sends 100 objects in a batch.
	maxBatchBytes = 4 << 20
)

// lfsActionMethods gives the HTTP method of each action of each operation.
var lfsActionMethods = map[string]map[string]string{
	"download": {"download": http.MethodGet},
	"upload":   {"upload": http.MethodPut, "verify": http.MethodPost},
}

// The messages of the LFS batch API; see git-lfs's docs/api/batch.md. Both are
// decoded and encoded again, so no member passes that is not listed here.
// Without the member "transfers", both sides use the basic transfer adapter.
type (
	lfsBatchRequest struct {
		Operation string `json:"operation"`
		Ref       *struct {
			Name string `json:"name"`
		} `json:"ref,omitzero"`
		Objects       []lfsPointer `json:"objects"`
		HashAlgorithm string       `json:"hash_algo,omitzero"`
	}
	lfsBatchResponse struct {
		Objects       []lfsObject `json:"objects"`
		HashAlgorithm string      `json:"hash_algo,omitzero"`
	}
	lfsPointer struct {
		OID  string `json:"oid"`
		Size int64  `json:"size"`
	}
	lfsObject struct {
		lfsPointer
		Authenticated bool                 `json:"authenticated,omitzero"`
		Actions       map[string]lfsAction `json:"actions,omitempty"`
		Error         *struct {
			Code    int    `json:"code"`
			Message string `json:"message"`
		} `json:"error,omitzero"`
	}
	lfsAction struct {
		Href      string            `json:"href"`
		Header    map[string]string `json:"header,omitempty"`
		ExpiresIn int64             `json:"expires_in,omitzero"`
		ExpiresAt string            `json:"expires_at,omitzero"`
	}
)

func readBatchRequest(body io.Reader) (batch lfsBatchRequest, err error) {
	if err := json.UnmarshalRead(io.LimitReader(body, maxBatchBytes), &batch); err != nil {
		return batch, newStatusError(http.StatusUnprocessableEntity, "invalid LFS batch request: %v", err)
	}
	if lfsActionMethods[batch.Operation] == nil {
		return batch, newStatusError(http.StatusUnprocessableEntity, "invalid LFS operation %.40q", batch.Operation)
	}
	return batch, nil
}

func (b lfsBatchRequest) encodeJSON() []byte {
	encoded, _ := json.Marshal(b) // Its strings were decoded from JSON.
	return encoded
}

// serveLFSBatch forwards a batch request, and points the actions of the response at the proxy.
func (e *exchange) serveLFSBatch() error {
	batch, err := readBatchRequest(e.request.Body)
	if err != nil {
		return err
	}
	if batch.Operation == "upload" {
		if err := e.checkPushIsEnabled(); err != nil {
			return err
		}
	}
	endpoint, err := e.server.getLFSEndpoint(e.request.Context(), batch.Operation)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(e.request.Context(), http.MethodPost, strings.TrimRight(endpoint.Href, "/")+"/objects/batch", bytes.NewReader(batch.encodeJSON()))
	if err != nil {
		return errInvalidLFSURL
	}
	request.Header = http.Header{"Accept": {lfsMediaType}, "Content-Type": {lfsMediaType}, "User-Agent": {e.request.UserAgent()}}
	response, err := e.client.sendRequest(request, endpoint.Header)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	transferURL := "http://" + e.request.Host + strings.TrimSuffix(e.request.URL.EscapedPath(), lfsBatchEndpoint) + lfsTransferPrefix
	rewritten, err := rewriteBatchResponse(response.Body, batch.Operation, e.client.credentials, func(transfer lfsTransfer) string {
		return transferURL + e.transfers.encryptTransfer(transfer)
	})
	if err != nil {
		return err
	}
	e.writer.Header().Set("Content-Type", lfsMediaType)
	_ = json.MarshalWrite(e.writer, rewritten)
	return nil
}

// rewriteBatchResponse replaces the URL and the headers of each action, both of which may hold a credential, with buildURL's result.
func rewriteBatchResponse(body io.Reader, operation string, secret credentials, buildURL func(lfsTransfer) string) (batch lfsBatchResponse, err error) {
	if json.UnmarshalRead(io.LimitReader(body, maxBatchBytes), &batch) != nil {
		// The decoder's error would quote the body.
		return batch, fmt.Errorf("the LFS server's response is not a batch of at most %d bytes", maxBatchBytes)
	}
	for index := range batch.Objects {
		object := &batch.Objects[index]
		object.Authenticated = true // git-lfs must not prompt for a password.
		if object.Error != nil {
			object.Error.Message = secret.redactText(object.Error.Message)
		}
		for name, action := range object.Actions {
			method, isExpected := lfsActionMethods[operation][name]
			if !isExpected {
				delete(object.Actions, name)
				continue
			}
			action.Href, action.Header = buildURL(lfsTransfer{Method: method, URL: action.Href, Header: action.Header}), nil
			object.Actions[name] = action
		}
	}
	return batch, nil
}

// serveLFSTransfer performs the action that serveLFSBatch encrypted into token.
func (e *exchange) serveLFSTransfer(token string) error {
	transfer, isValid := e.transfers.decryptTransfer(token)
	if !isValid || transfer.Method != e.request.Method {
		return newStatusError(http.StatusGone, "the credential proxy did not issue this LFS URL since it started: retry the command")
	}
	request, err := http.NewRequestWithContext(e.request.Context(), transfer.Method, transfer.URL, nil)
	if err != nil {
		return errInvalidLFSURL
	}
	if transfer.Method != http.MethodGet {
		request.Body, request.ContentLength = e.request.Body, e.request.ContentLength
	}
	copyHeaders(request.Header, e.request.Header, forwardedRequestHeaders)
	response, err := e.client.sendRequest(request, transfer.Header)
	if err != nil {
		return err
	}
	if transfer.Method == http.MethodGet {
		e.streamResponse(response)
		return nil
	}
	return response.Body.Close() // The client needs only the status.
}

var errInvalidLFSURL = newStatusError(http.StatusBadGateway, "the LFS server returned an invalid URL")
