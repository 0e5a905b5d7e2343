package pathmap

import (
	"path"
	"strings"
	"testing"
)

const (
	macDir   = "/Users/ana/my shop"
	driveDir = `C:\Users\Ana\shop`
	shareDir = `\\files\dev\shop`
)

func TestPathsAreTranslatedInBothDirections(t *testing.T) {
	for _, test := range []struct{ dir, local, remote string }{
		{macDir, macDir, "/workspace"},
		{macDir + "/", macDir + "/src/é.go", "/workspace/src/é.go"},
		{macDir, macDir + `/back\slash`, `/workspace/back\slash`},
		{"/", "/etc/x", "/workspace/etc/x"},
		{driveDir, driveDir, "/workspace"},
		{"C:/Users/Ana/shop/", driveDir + `\src\a.go`, "/workspace/src/a.go"},
		{`C:\`, `C:\a.go`, "/workspace/a.go"},
		{shareDir, shareDir + `\a.go`, "/workspace/a.go"},
	} {
		m := New(test.dir, "/workspace")
		if actual, ok := m.ToRemote(test.local); !ok || actual != test.remote {
			t.Errorf("in %s, ToRemote(%s) = %s, %v; expected %s", test.dir, test.local, actual, ok, test.remote)
		}
		if actual, ok := m.ToLocal(test.remote); !ok || actual != test.local {
			t.Errorf("in %s, ToLocal(%s) = %s, %v; expected %s", test.dir, test.remote, actual, ok, test.local)
		}
	}
}

func TestPathsOutsideTheRootAreNotTranslated(t *testing.T) {
	for _, test := range []struct{ dir, local, remote string }{
		{macDir, macDir + "ping/a", "/workspace2/a"},
		{macDir, macDir + "/../.ssh/id", "/workspace/../etc/passwd"},
		{macDir, strings.ToUpper(macDir), "src/a.go"},
		{driveDir, `D:\Users\Ana\shop`, `/workspace/..\..\secret`},
		{driveDir, driveDir + `\..\else`, "/workspace/.. /secret"},
		{driveDir, `C:Users\Ana\shop`, "/workspace/a.go:stream"},
		{driveDir, "/Users/Ana/shop", "/workspace/NUL"},
		{"relative", "relative/a", "/workspace/a"},
	} {
		m := New(test.dir, "/workspace")
		if actual, ok := m.ToRemote(test.local); ok {
			t.Errorf("in %s, ToRemote(%s) = %s", test.dir, test.local, actual)
		}
		if actual, ok := m.ToLocal(test.remote); ok {
			t.Errorf("in %s, ToLocal(%s) = %s", test.dir, test.remote, actual)
		}
	}
}

func TestURIVariantsOfEditorsAreTranslated(t *testing.T) {
	for _, test := range []struct{ dir, local, remote string }{
		{macDir, "file:///Users/ana/my%20shop/%C3%A9%20%23.go#L3:9", "file:///workspace/é %23.go#L3:9"},
		{macDir, "file:///Users/ana/my shop/a.go?symbol=Cart#L1", "file:///workspace/a.go?symbol=Cart#L1"},
		{macDir, "file://localhost/Users/ana/my shop/100%.md", "file:///workspace/100%.md"},
		{macDir, "file:/Users/ana/my%20shop", "file:///workspace"},
		{macDir, macDir + "/bare.go", "/workspace/bare.go"},
		{"/src/c#", "file:///src/c#/a.cs", "file:///workspace/a.cs"},
		{driveDir, "file:///c%3A/users/ana/shop/A.go", "file:///workspace/A.go"},
		{driveDir, `file://C:\Users\Ana\shop\src\a.go`, "file:///workspace/src/a.go"},
		{`\\?\` + driveDir, "file:///C:/Users/Ana/shop/a.go", "file:///workspace/a.go"},
		{shareDir, "file://files/dev/shop/a.go", "file:///workspace/a.go"},
		{macDir, "file://other/Users/ana/my%20shop/a.go", ""},
		{macDir, "https://example.com/Users/ana/my%20shop", ""},
		{macDir, "file:///Users/ana/my%20shop/%2E%2E/x", ""},
	} {
		if actual, ok := New(test.dir, "/workspace").URIToRemote(test.local); actual != test.remote || ok != (test.remote != "") {
			t.Errorf("in %s, URIToRemote(%s) = %q, %v; expected %q", test.dir, test.local, actual, ok, test.remote)
		}
	}
	for dir, expected := range map[string]string{
		macDir: "file:///Users/ana/my%20shop/a%23.go#L2", driveDir: "file:///C:/Users/Ana/shop/a%23.go#L2", shareDir: "file://files/dev/shop/a%23.go#L2",
	} {
		if actual, _ := New(dir, "/workspace").URIToLocal("file:///workspace/a%23.go#L2"); actual != expected {
			t.Errorf("URIToLocal = %s, expected %s", actual, expected)
		}
	}
}

func TestOnlyMembersThatHoldPathsAreTranslated(t *testing.T) {
	const update = `{"sessionId":"s","update":{"sessionUpdate":"tool_call","title":"Edit /workspace/a","n":12345678901234567890,` +
		`"rawInput":{"path":"/workspace/a"},"locations":[{"path":"ROOT/a","line":1},{"path":"/etc/hosts"}],"content":[` +
		`{"type":"diff","path":"ROOT/a","oldText":"/workspace/a","newText":"\ud83d"},` +
		`{"type":"content","content":{"type":"resource","resource":{"uri":"file://ROOT/b","text":"file:///workspace/b"}}}]}}`
	actual := New("/home/ana", "/workspace").UpdateToLocal([]byte(strings.ReplaceAll(update, "ROOT", "/workspace")))
	if expected := strings.ReplaceAll(update, "ROOT", "/home/ana"); string(actual) != expected {
		t.Errorf("actual   %s\nexpected %s", actual, expected)
	}
}

func FuzzTranslationStaysInsideTheRoots(f *testing.F) {
	for _, dir := range []string{macDir, driveDir, shareDir, "/", `c:\`} {
		f.Add(dir, "/workspace/src/../a b.go")
		f.Add(dir, "file:///workspace/%2e%2e/a?b#c")
		f.Add(dir, dir+`/x\..\y`)
	}
	f.Fuzz(func(t *testing.T, dir, name string) {
		m := New(dir, "/workspace")
		if remote, ok := m.ToRemote(name); ok && (remote != path.Clean(remote) || !strings.HasPrefix(remote+"/", "/workspace/")) {
			t.Errorf("ToRemote = %q", remote)
		}
		m.URIToRemote(name)
		m.URIToLocal(name)
		m.LocalFile(name)
		local, ok := m.ToLocal(name)
		if !ok {
			return
		}
		if back, ok := m.ToRemote(local); !ok || back != path.Clean(name) {
			t.Errorf("ToLocal = %q, round trip = %q, %v", local, back, ok)
		}
	})
}
