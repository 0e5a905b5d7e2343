package openapi_test

import (
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/openapi"
)

func TestDocumentIsValidAndDescribesEveryOperation(t *testing.T) {
	data, err := openapi.Document()
	if err != nil {
		t.Fatal(err)
	}
	doc, err := openapi3.NewLoader().LoadFromData(data)
	if err != nil {
		t.Fatal(err)
	}
	if err := doc.Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
	for _, op := range wire.Operations() {
		if described := doc.Paths.Value(op.Path()).GetOperation(op.Verb()); described.Extensions["x-acp-method"] != op.Method {
			t.Errorf("%s is described as %+v", op.Route, described)
		}
	}
	if body := doc.Paths.Value(wire.WriteFile.Path()).Post.RequestBody.Value.Content.Get("application/json"); strings.Join(body.Schema.Value.Required, " ") != "path content mode" {
		t.Errorf("a write requires %q", body.Schema.Value.Required)
	}
}
