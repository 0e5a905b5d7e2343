package client_test

import (
	"log"
	"os"
	"slices"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// startExampleDaemon starts a daemon with the fake agent.
func startExampleDaemon() (url, token string, stop func()) {
	t := new(exampleTB)
	return testdaemon.Start(t, testdaemon.Options{}).URL, testdaemon.Token, func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}
}

// exampleTB implements the part of testing.TB that testdaemon uses, because an example has no testing.T.
type exampleTB struct {
	testing.TB
	cleanups []func()
}

func (*exampleTB) Helper()                           {}
func (*exampleTB) Failed() bool                      { return false }
func (*exampleTB) Fatal(args ...any)                 { log.Panic(args...) }
func (*exampleTB) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (t *exampleTB) Cleanup(cleanup func())          { t.cleanups = append(t.cleanups, cleanup) }

func (t *exampleTB) TempDir() string {
	dir := testutil.Must(os.MkdirTemp("", "example"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
