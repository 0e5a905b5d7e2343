package settings_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/files"
	"qwenworkspace.dev/qwen-workspaces/bridge/workspace/settings"
)

func TestEditPreservesCommentsAndFormatting(t *testing.T) {
	disable := func(f settings.File) error { return f.SetListMembership("tools", "disabled", "b", true) }
	enable := func(f settings.File) error { return f.SetListMembership("tools", "disabled", "b", false) }
	const rejected = ""
	for _, tc := range []struct {
		change        func(settings.File) error
		before, after string
	}{
		{disable, "", "{\n  \"tools\": {\n    \"disabled\": [\"b\"]\n  }\n}\n"},
		{disable, `{"tools":{"disabled":["a"]},"n":1.50}`, `{"tools":{"disabled":["a", "b"]},"n":1.50}`},
		{disable, `{"tools":{"disabled":["b"]}} // Why.`, "{\"tools\":{\"disabled\":[\"b\"]}} // Why.\n"},
		{disable, `{"tools":{"disabled":null}}`, `{"tools":{"disabled":["b"]}}`},
		{
			disable,
			"{\n  \"tools\": {\n    \"disabled\": [\n      \"a\" // Slow.\n    ]\n  }\n}",
			"{\n  \"tools\": {\n    \"disabled\": [\n      \"a\", // Slow.\n      \"b\"\n    ]\n  }\n}",
		},
		{enable, "{\"tools\":{\"disabled\":[\"a\" , // Slow.\n\"b\"]}}", "{\"tools\":{\"disabled\":[\"a\"  // Slow.\n]}}"},
		{
			disable,
			"\uFEFF{\r\n  \"a\": 1 // Why.\r\n}\r\n",
			"\uFEFF{\r\n  \"a\": 1, // Why.\r\n  \"tools\": {\r\n    \"disabled\": [\"b\"]\r\n  }\r\n}\r\n",
		},
		{disable, `{"tools":`, rejected},
		{disable, `[]`, rejected},
		{disable, `{"tools":[]}`, rejected},
		{disable, `{"tools":{"disabled":"a"}}`, rejected},
	} {
		dir := t.TempDir()
		tree, _ := files.New(dir)
		file := settings.File{Tree: tree, Path: filepath.Join(dir, "settings.json")}
		if err := os.WriteFile(file.Path, []byte(tc.before), 0o600); err != nil {
			t.Fatal(err)
		}
		err := tc.change(file)
		actual, _ := os.ReadFile(file.Path)
		if tc.after == rejected {
			if !wire.HasCode(err, wire.CodeInvalidSettings) || string(actual) != tc.before {
				t.Errorf("%q: actual %q, %v; expected a rejection", tc.before, actual, err)
			}
		} else if err != nil || string(actual) != tc.after {
			t.Errorf("%q: actual %q, %v; expected %q", tc.before, actual, err, tc.after)
		}
	}
}

// FuzzSetListMembership checks that a file is either rejected and untouched, or readable with the item in it.
func FuzzSetListMembership(f *testing.F) {
	for _, seed := range []string{"", `{"tools":{"disabled":["a",]},}`, "{/* a */\"tools\":{} // b\n}", "\uFEFF{\r\n}", `{"tools":null}`} {
		f.Add(seed)
	}
	dir := f.TempDir()
	tree, _ := files.New(dir)
	file := settings.File{Tree: tree, Path: filepath.Join(dir, "settings.json")}
	f.Fuzz(func(t *testing.T, before string) {
		if err := os.WriteFile(file.Path, []byte(before), 0o600); err != nil {
			t.Fatal(err)
		}
		for _, included := range []bool{true, false} {
			editErr := file.SetListMembership("tools", "disabled", "b", included)
			after, _ := os.ReadFile(file.Path)
			if editErr != nil && included && string(after) == before {
				return
			}
			if items, err := file.ReadStrings("tools", "disabled"); editErr != nil || err != nil || slices.Contains(items, "b") != included {
				t.Fatalf("%q became %q, which holds %q: %v, %v", before, after, items, editErr, err)
			}
		}
	})
}
