package gitproxy

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/upstream"
	"qwenworkspace.dev/qwen-workspaces/internal/gitremote"
)

const sshHandshakeTimeout = 30 * time.Second

// connectSSH logs in to the server of remote, through the company proxy if
// transport uses one. The connection is closed when ctx is done.
func connectSSH(ctx context.Context, transport *http.Transport, remote gitremote.Remote, secret credentials) (*ssh.Client, error) {
	address := remote.Address()
	config, err := buildSSHConfig(secret, address)
	if err != nil {
		return nil, err
	}
	config.User = cmp.Or(remote.User, secret.username, "git")

	handshakeCtx, cancel := context.WithTimeout(ctx, sshHandshakeTimeout)
	defer cancel()
	conn, err := upstream.Dial(handshakeCtx, transport, address)
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s: %w", address, err)
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(sshHandshakeTimeout))
	sshConn, channels, requests, err := ssh.NewClientConn(conn, address, config)
	if err != nil {
		return nil, describeHandshakeError(err, address)
	}
	return ssh.NewClient(sshConn, channels, requests), conn.SetDeadline(time.Time{})
}

func describeHandshakeError(err error, address string) error {
	keyErr, isHostKeyError := errors.AsType[*knownhosts.KeyError](err)
	switch {
	case isHostKeyError && len(keyErr.Want) == 0:
		return fmt.Errorf("known_hosts has no entry for %s: add the server's host key to it, in the git Secret", knownhosts.Normalize(address))
	case isHostKeyError:
		return fmt.Errorf("the host key of %s differs from its entry in known_hosts of the git Secret", knownhosts.Normalize(address))
	case strings.Contains(err.Error(), "unable to authenticate"): // The library has no type for this error.
		return fmt.Errorf("%s rejected the SSH key: check the Secret of spec.git.secretRef", address)
	}
	return fmt.Errorf("connecting to %s: %w", address, err)
}

func buildSSHConfig(secret credentials, address string) (*ssh.ClientConfig, error) {
	if secret.privateKey == "" || secret.knownHosts == "" {
		return nil, errors.New("an SSH URL needs spec.git.secretRef, with the keys `ssh-privatekey` (or `identity`) and `known_hosts`")
	}
	signer, err := ssh.ParsePrivateKey([]byte(secret.privateKey))
	if _, isEncrypted := errors.AsType[*ssh.PassphraseMissingError](err); isEncrypted && secret.password != "" {
		signer, err = ssh.ParsePrivateKeyWithPassphrase([]byte(secret.privateKey), []byte(secret.password))
	}
	if err != nil {
		return nil, fmt.Errorf("parsing the SSH private key in the Secret of spec.git.secretRef: %w", err)
	}
	checkHostKey, err := parseKnownHosts(secret.knownHosts)
	if err != nil {
		return nil, fmt.Errorf("parsing known_hosts of the git Secret: %w", err)
	}
	config := &ssh.ClientConfig{Auth: []ssh.AuthMethod{ssh.PublicKeys(signer)}, HostKeyCallback: checkHostKey}
	if !strings.Contains(secret.knownHosts, "@cert-authority") {
		config.HostKeyAlgorithms = listKnownAlgorithms(checkHostKey, address)
	}
	return config, nil
}

// parseKnownHosts passes text through a pipe, because the library reads only
// named files and the root filesystem may be read-only.
func parseKnownHosts(text string) (ssh.HostKeyCallback, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	go func() {
		defer writer.Close()
		_, _ = writer.WriteString(text)
	}()
	return knownhosts.New(fmt.Sprintf("/dev/fd/%d", reader.Fd()))
}

// listKnownAlgorithms returns the algorithms of the keys that known_hosts has
// for address; without that list the server might present a key of another type.
// The library exposes those keys only in the error for a mismatching key.
func listKnownAlgorithms(checkHostKey ssh.HostKeyCallback, address string) (algorithms []string) {
	dummyKey, _ := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	mismatch, found := errors.AsType[*knownhosts.KeyError](checkHostKey(address, &net.TCPAddr{}, dummyKey))
	if !found {
		return nil
	}
	for _, known := range mismatch.Want {
		if known.Key.Type() == ssh.KeyAlgoRSA {
			algorithms = append(algorithms, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256)
		}
		algorithms = append(algorithms, known.Key.Type())
	}
	return slices.Compact(algorithms)
}
