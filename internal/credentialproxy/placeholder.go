package credentialproxy

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// placeholderFile is in the directory that the containers of a pod share.
const placeholderFile = "proxy-credential"

// NewPlaceholder returns a random placeholder credential.
func NewPlaceholder() string { return "qwend-" + rand.Text() }

// EnsurePlaceholder returns the placeholder credential in sharedDir, which it creates if there is
// none. The proxy and `qwend install` may call it concurrently, and again in a live pod.
func EnsurePlaceholder(sharedDir string) (string, error) {
	if existing, err := ReadPlaceholder(sharedDir); err == nil {
		return existing, nil
	}
	path := filepath.Join(sharedDir, placeholderFile)
	temporaryPath := path + "." + rand.Text()
	defer os.Remove(temporaryPath)
	if err := os.WriteFile(temporaryPath, []byte(NewPlaceholder()), 0o644); err != nil {
		return "", err
	}
	// Unlike a rename, a link does not replace the file of a concurrent call.
	if err := os.Link(temporaryPath, path); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return ReadPlaceholder(sharedDir)
}

// ReadPlaceholder returns the placeholder credential that EnsurePlaceholder wrote to sharedDir.
func ReadPlaceholder(sharedDir string) (string, error) {
	placeholder, err := os.ReadFile(filepath.Join(sharedDir, placeholderFile))
	if err != nil {
		return "", fmt.Errorf("reading the placeholder credential, which qwend install writes: %w", err)
	}
	return string(placeholder), nil
}
