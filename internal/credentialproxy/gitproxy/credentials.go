package gitproxy

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/gitremote"
	"qwenworkspace.dev/qwen-workspaces/internal/redact"
	"qwenworkspace.dev/qwen-workspaces/internal/textdecode"
)

// credentials are the values of a Secret, under the keys that Kubernetes and Flux use.
type credentials struct {
	username, password     string
	privateKey, knownHosts string
	caCertificates         string
	// basicToken is the encoded user and password for an HTTP remote; empty for anonymous access.
	basicToken string
	// urlToken is the user of an HTTP remote's URL, if that user is itself the credential.
	urlToken string
}

// readCredentials reads the files in dir, which may be empty, for use with remote.
func readCredentials(dir string, remote gitremote.Remote) (credentials, error) {
	var err error
	readValue := func(key string) string {
		if dir == "" {
			return ""
		}
		value, readErr := os.ReadFile(filepath.Join(dir, key))
		if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
		return strings.TrimSpace(strings.ReplaceAll(textdecode.Decode(string(value)), "\r\n", "\n"))
	}
	c := credentials{
		username:       readValue("username"),
		password:       cmp.Or(readValue("password"), readValue("token")),
		privateKey:     cmp.Or(readValue("ssh-privatekey"), readValue("identity")),
		knownHosts:     readValue("known_hosts"),
		caCertificates: readValue("ca.crt"),
	}
	if err != nil {
		return c, fmt.Errorf("reading the Secret of spec.git.secretRef: %w", err)
	}
	if !remote.IsHTTP() {
		return c, nil
	}
	switch {
	case strings.ContainsAny(c.username+c.password, "\n\r\x00"):
		return c, errors.New("the username or password in the Secret of spec.git.secretRef has more than one line")
	case c.password != "":
		// Forges accept a token under any user name.
		c.basicToken = base64.StdEncoding.EncodeToString([]byte(cmp.Or(c.username, remote.User, "x-access-token") + ":" + c.password))
	case remote.User != "":
		// GitHub accepts a token as the user, with no password.
		c.urlToken, c.basicToken = remote.User, base64.StdEncoding.EncodeToString([]byte(remote.User+":"))
	}
	return c, nil
}

// redactText removes the credentials from text, which a server has sent.
func (c credentials) redactText(text string) string {
	return redact.Text(text, c.password, c.urlToken, c.basicToken, c.privateKey)
}

// occursIn reports whether text contains the credential of an HTTP remote.
func (c credentials) occursIn(text string) bool {
	return c.basicToken != "" && (strings.Contains(text, c.basicToken) || strings.Contains(text, cmp.Or(c.password, c.urlToken)))
}
