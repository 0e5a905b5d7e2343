package conformance

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/google/go-cmp/cmp"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

func TestTransportsReturnEqualResultsWithFakeAgent(t *testing.T) {
	compareTransports(t, func(t *testing.T) target {
		d := testdaemon.Start(t, testdaemon.Options{Workspace: createSampleWorkspace(t), Flags: startLoginMock(t)})
		return target{url: d.URL, workspace: d.Workspace, home: d.Home, permissionPrompt: "@ask", allowOptionID: "allow", model: "large"}
	})
}

// target is a daemon and the values that depend on its agent.
type target struct {
	url, workspace, home string
	qwen                 bool
	// permissionPrompt triggers a permission request, and allowOptionID approves it.
	permissionPrompt, allowOptionID string
	model                           string
}

// compareTransports runs the same calls on each transport, each against a daemon of its own.
func compareTransports(t *testing.T, start func(*testing.T) target) {
	records := map[string][]record{}
	for _, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			target := start(t)
			r := &recorder{t: t, target: target, caller: newCaller(t, transport, target.url), rest: transport == wire.TransportREST, covered: map[string]bool{}}
			r.loadDocument()
			callAllOperations(r)
			for _, op := range wire.Operations() {
				if !r.covered[op.Name] {
					t.Errorf("no case expects success of %s", op.Name)
				}
			}
			records[transport] = r.records
			if diff := cmp.Diff(records[wire.TransportREST], r.records); diff != "" {
				t.Errorf("REST (-) and %s (+) differ:\n%s", transport, diff)
			}
		})
	}
}

// record is one response, normalized so that runs are comparable.
type record struct {
	Operation   string
	ErrorStatus int
	Body        any
}

type recorder struct {
	target
	t        *testing.T
	caller   caller
	rest     bool
	document *openapi3.T
	covered  map[string]bool
	records  []record
}

func (r *recorder) loadDocument() {
	served, _ := sendRequest(r.t, newRequest(r.t, http.MethodGet, r.url+wire.PathOpenAPI, ""))
	var err error
	r.document, err = openapi3.NewLoader().LoadFromData(wire.MustMarshal(served.body))
	testutil.RequireNoError(r.t, err)
}

// expectSuccess calls op, and checks that the JSON result contains expected. If op is QwenOnly and
// the agent is not Qwen Code, it expects not_supported instead.
func (r *recorder) expectSuccess(op *wire.Operation, params object, expected string) object {
	r.t.Helper()
	r.covered[op.Name] = true
	if op.QwenOnly && !r.qwen {
		r.expectRejection(op, params, wire.CodeNotSupported)
		return object{"deviceFlowId": "none"}
	}
	response := r.call(op, params)
	if text := string(wire.MustMarshal(response.body)); response.status >= http.StatusBadRequest || !strings.Contains(text, expected) {
		r.t.Fatalf("%s: actual %d %.600s, expected %s in it", op.Name, response.status, text, expected)
	}
	return response.body
}

func (r *recorder) expectRejection(op *wire.Operation, params object, code string) {
	r.t.Helper()
	if op.QwenOnly && !r.qwen {
		code = wire.CodeNotSupported
	}
	if response := r.call(op, params); response.body["code"] != code {
		r.t.Errorf("%s: actual %d %v, expected %s", op.Name, response.status, response.body, code)
	}
}

func (r *recorder) call(op *wire.Operation, params object) reply {
	r.t.Helper()
	response := r.caller.call(op, params)
	recorded := record{Operation: op.Name}
	if response.status >= http.StatusBadRequest {
		recorded.ErrorStatus = response.status
	}
	if r.rest {
		r.checkAgainstDocument(op, response)
	}
	body := r.normalizeValue("", response.body).(object)
	if recorded.ErrorStatus != 0 && body["errorKind"] == body["code"] { // JSON-RPC always has both.
		delete(body, "errorKind")
	}
	recorded.Body = body
	r.records = append(r.records, recorded)
	return response
}

func (r *recorder) checkAgainstDocument(op *wire.Operation, response reply) {
	r.t.Helper()
	responses := r.document.Paths.Value(op.Path()).GetOperation(op.Verb()).Responses
	documented := responses.Status(response.status)
	if response.status >= http.StatusBadRequest {
		documented = responses.Default()
	}
	if documented == nil {
		r.t.Fatalf("%s: status %d is not in the OpenAPI document", op.Name, response.status)
	}
	media := documented.Value.Content.Get("application/json")
	if media == nil {
		return
	}
	schema := media.Schema.Value
	if err := schema.VisitJSON(response.body); err != nil {
		r.t.Errorf("%s does not match the OpenAPI document: %.600v", op.Name, err)
	}
	for member := range response.body {
		if response.status < http.StatusBadRequest && schema.AdditionalProperties.Schema == nil && schema.Properties[member] == nil {
			r.t.Errorf("%s: %s is not in the OpenAPI document", op.Name, member)
		}
	}
}

var (
	varyingMember = regexp.MustCompile(`(^at|^minutes|Throughput\w*|Ms|At|now|[tT]imestamp|Cursor|Epoch|EventId|[cC]lientId|closedBy|apiKey|FlowId|channelKey|UrlDigest)$`)
	varyingText   = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}|127\.0\.0\.1:\d+`)
)

func (r *recorder) normalizeValue(name string, value any) any {
	if varyingMember.MatchString(name) {
		return fmt.Sprintf("%T", value)
	}
	switch value := value.(type) {
	case string:
		return varyingText.ReplaceAllString(strings.NewReplacer(r.workspace, "$WORKSPACE", r.home, "$HOME").Replace(value), "*")
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = r.normalizeValue("", item)
		}
		return items
	case object:
		members := object{}
		for name, member := range value {
			members[name] = r.normalizeValue(name, member)
		}
		return members
	}
	return value
}

// pollUntil calls op, without recording, until the response contains expected.
func (r *recorder) pollUntil(op *wire.Operation, params object, expected string) (body object) {
	r.t.Helper()
	testutil.WaitUntil(r.t, op.Name+" returns "+expected, func() bool {
		body = r.caller.call(op, params).body
		return strings.Contains(string(wire.MustMarshal(body)), expected)
	})
	return body
}
