// Package testutil holds the assertions and waits that all test suites share.
// It imports nothing else of this module, so any package's tests can use it.
package testutil

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Timeout bounds a wait for something that should happen immediately. It is
// long so that tests pass on a loaded machine.
const Timeout = 60 * time.Second

const pollInterval = 5 * time.Millisecond

// WaitUntil polls condition until it returns true, and fails the test after
// Timeout. description completes the phrase "waiting until".
func WaitUntil(t testing.TB, description string, condition func() bool) {
	t.Helper()
	WaitUntilWithin(t, Timeout, description, condition)
}

// WaitUntilWithin is WaitUntil with an explicit timeout.
func WaitUntilWithin(t testing.TB, timeout time.Duration, description string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(timeout); !condition(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out after %v waiting until %s", timeout, description)
		}
	}
}

// NewContext returns a context that is cancelled after timeout or when the test ends.
func NewContext(t testing.TB, timeout time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	t.Cleanup(cancel)
	return ctx
}

// Must returns value, and panics if err is not nil. It is for setup code.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// GetError returns the error of a call with two results.
func GetError[T any](_ T, err error) error { return err }

// RequireNoError stops the test if err is not nil.
func RequireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ExpectEqual marks the test as failed if actual differs from expected. label names the value.
func ExpectEqual[T comparable](t testing.TB, label string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Errorf("%s = %.300s, expected %.300s", label, fmt.Sprint(actual), fmt.Sprint(expected))
	}
}

// WriteFile writes content to path, and creates the parent directories.
func WriteFile(t testing.TB, path, content string) {
	t.Helper()
	RequireNoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
	RequireNoError(t, os.WriteFile(path, []byte(content), 0o600))
}
