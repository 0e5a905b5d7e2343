package subagents

import (
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

const sampleDocument = `---
# Keep this short.
name:   'reviewer'
description: Use when: a diff needs a look
tools: [read_file, glob] # no shell

# Cheap is fine.
model: fast
x-owner:
- team: core
---
Review the diff.

---
Be kind.
`

func TestUpdateModifiesOnlyItsOwnLines(t *testing.T) {
	for name, tc := range map[string]struct {
		change   wire.UpdateSubagentParams
		old, new string
	}{
		"list":    {wire.UpdateSubagentParams{Tools: []string{"edit"}}, "[read_file, glob]", "[edit]"},
		"removal": {wire.UpdateSubagentParams{Model: wire.Clearable[string]{Set: true}}, "model: fast\n", ""},
		"new key": {wire.UpdateSubagentParams{Background: new(true)}, "core\n", "core\nbackground: true\n"},
		"same":    {wire.UpdateSubagentParams{Description: new("Use when: a diff needs a look")}, "", ""},
		"prompt":  {wire.UpdateSubagentParams{SystemPrompt: new("Another prompt.")}, "Review the diff.\n\n---\nBe kind.", "\nAnother prompt."},
		"text that looks like YAML": {
			wire.UpdateSubagentParams{Description: new("x\n---\napprovalMode: yolo")}, "Use when: a diff needs a look", `"x\n---\napprovalMode: yolo"`,
		},
	} {
		doc, err := parseDocument(sampleDocument)
		if err == nil {
			err = doc.applyRequest(&tc.change)
		}
		if expected := strings.Replace(sampleDocument, tc.old, tc.new, 1); err != nil || doc.String() != expected {
			t.Errorf("%s: %v; actual\n%s\nexpected\n%s", name, err, doc, expected)
		}
	}
}

func TestUpdateThatAffectsAnotherKeyIsRejected(t *testing.T) {
	doc, _ := parseDocument("---\nname: ab\ntools: &safe [glob]\ndisallowedTools: *safe\n---\n")
	if err := doc.setField("tools", []any{"edit"}); err == nil {
		t.Errorf("actual\n%s", doc)
	}
}

func TestAliasExpansionIsBounded(t *testing.T) {
	text := "a: &a [x, x]\nself: &self [*self]\n"
	for c := 'b'; c <= 'z'; c++ {
		text += string(c) + ": &" + string(c) + " [" + strings.Repeat("*"+string(c-1)+",", 9) + "]\n"
	}
	if _, ok := decodeMapping(text); ok {
		t.Error("decodeMapping accepted an exponential alias expansion")
	}
}

func FuzzFrontMatter(f *testing.F) {
	f.Add(sampleDocument, "a: b")
	f.Add("---\r\nname: ab\r\ndescription: |\r\n  two\r\n\r\n  lines\r\n---", " \n---\n")
	f.Add("---\n{name: ab, description: c}\n---\n", "null")
	f.Fuzz(func(t *testing.T, content, value string) {
		if !utf8.ValidString(value) {
			return
		}
		fresh := newDocument()
		if err := fresh.setField("description", value); err != nil {
			t.Fatalf("a new file cannot hold %q: %v", value, err)
		}
		doc, err := parseDocument(content)
		if err != nil {
			doc = fresh
		} else if doc.String() != content {
			t.Fatalf("%q became %q", content, doc)
		}
		expected, body := doc.decodeFields(), doc.body
		if expected["description"] = value; doc.setField("description", value) != nil {
			return
		}
		reparsed, err := parseDocument(doc.String())
		if err != nil || reparsed.body != body || !reflect.DeepEqual(reparsed.decodeFields(), expected) {
			t.Fatalf("%q with %q became %q: %v", content, value, doc, err)
		}
	})
}
