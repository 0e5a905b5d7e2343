package gitproxy

import (
	"bytes"
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/gitremote"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func TestCredentialAndActionHeaderAreSentOnlyToTheirOrigins(t *testing.T) {
	client := httpClient{
		repository:  &repository{remote: testutil.Must(gitremote.Parse("https://git.test/shop.git"))},
		credentials: credentials{password: "sesame", basicToken: "c2VzYW1l"},
	}
	for _, testCase := range []struct{ requestURL, hopURL, actionValue, expected string }{
		{"https://git.test/a", "https://GIT.test:443/b", "", "Basic c2VzYW1l"},
		{"https://git.test/a", "https://git.test:8443/a", "", ""},
		{"https://git.test/a", "http://git.test/a", "", ""},
		{"https://git.test/a", "https://cdn.git.test/a", "Bearer issued", ""},
		{"https://git.test/a", "https://git.test/a?X-Amz-Signature=1", "", ""},
		{"https://git.test/a", "https://git.test/a", "Bearer issued", "Bearer issued"},
		{"https://lfs.test/a", "https://lfs.test/a", "Bearer issued", "Bearer issued"},
		{"https://lfs.test/a", "https://lfs.test/a", "Basic c2VzYW1l", ""},
		{"https://lfs.test/a", "https://lfs.test/a", "token sesame", ""},
	} {
		var actionHeader map[string]string
		if testCase.actionValue != "" {
			actionHeader = map[string]string{"authorization": testCase.actionValue}
		}
		header := client.buildSecretHeader(testutil.Must(url.Parse(testCase.hopURL)), testutil.Must(url.Parse(testCase.requestURL)), actionHeader)
		testutil.ExpectEqual(t, testCase.hopURL+" with "+testCase.actionValue, header.Get("Authorization"), testCase.expected)
	}
}

func TestTransferIsValidOnlyUnchangedAndInItsProcess(t *testing.T) {
	cipher := testutil.Must(newTransferCipher())
	token := cipher.encryptTransfer(lfsTransfer{Method: "GET", URL: "https://lfs.test/a"})
	transfer, _ := cipher.decryptTransfer(token)
	testutil.ExpectEqual(t, "URL", transfer.URL, "https://lfs.test/a")
	for _, invalid := range []string{"", "!", token[4:], token + "AAAA", testutil.Must(newTransferCipher()).encryptTransfer(transfer)} {
		if _, isValid := cipher.decryptTransfer(invalid); isValid {
			t.Errorf("the token %q was accepted", invalid)
		}
	}
}

func FuzzBatchRequestHasOneOperationForAnyServer(f *testing.F) {
	f.Add([]byte(`{"operation":"download","Operation":"upload","objects":[{"oid":"a","size":1}],"ref":{"name":"main"}}`))
	f.Add([]byte(`{"operation":"download","operation":"upload"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		batch, err := readBatchRequest(bytes.NewReader(body))
		if err != nil {
			return
		}
		// Version 1 of the package matches names in any letter case and takes the last, as many servers do.
		var forwarded struct{ Operation string }
		testutil.RequireNoError(t, json.Unmarshal(batch.encodeJSON(), &forwarded))
		testutil.ExpectEqual(t, "forwarded operation", forwarded.Operation, batch.Operation)
	})
}

func FuzzBatchResponseKeepsNoURLOrHeader(f *testing.F) {
	f.Add([]byte(`{"objects":[{"oid":"a","size":1,"_links":{"self":1},"actions":{"download":{"href":"https://a","header":{"A":"b"}},"upload":{"href":"b"}}}]}`))
	f.Add([]byte(`{"objects":[{"error":{"code":401,"message":"bad open-sesame"}}]}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		batch, err := rewriteBatchResponse(bytes.NewReader(body), "download", credentials{password: "open-sesame"}, func(lfsTransfer) string { return "proxy" })
		if err != nil {
			return
		}
		for _, object := range batch.Objects {
			for name, action := range object.Actions {
				if name != "download" || action.Href != "proxy" || action.Header != nil {
					t.Errorf("action %s = %+v", name, action)
				}
			}
			if object.Error != nil && strings.Contains(object.Error.Message, "open-sesame") {
				t.Errorf("message = %q", object.Error.Message)
			}
		}
	})
}
