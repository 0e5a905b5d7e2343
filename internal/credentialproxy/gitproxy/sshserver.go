package gitproxy

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/crypto/ssh"

	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
	"qwenworkspace.dev/qwen-workspaces/internal/process"
)

// plainPathPattern matches a path that needs no shell quoting.
var plainPathPattern = lazyregexp.New(`^[\w./-]+$`)

// sshServer is a gitServer that translates each HTTP request into one SSH command.
//
// The HTTP protocol is stateless: each request repeats what the server must
// know. So a new git process that has sent its ref advertisement can serve any request.
type sshServer struct{ client httpClient }

func (s sshServer) sendRequest(ctx context.Context, request serviceRequest) (*http.Response, error) {
	if request.service == "" {
		return nil, newStatusError(http.StatusNotFound, "an SSH server does not serve git's dumb protocol")
	}
	command, err := s.startCommand(ctx, request.service+" "+process.ShellQuote(s.client.repository.remote.Path), request.header.Get("Git-Protocol"))
	if err != nil {
		return nil, err
	}
	response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, ContentLength: -1}
	if request.body == nil {
		response.Header.Set("Content-Type", "application/x-"+request.service+"-advertisement")
		response.Body = streamAdvertisement(command, request.service)
		return response, nil
	}
	if err := copyUntilFlush(io.Discard, command); err != nil {
		_ = command.Close()
		return nil, fmt.Errorf("reading the ref advertisement of %s: %w", s.client.repository.remote, err)
	}
	go func() {
		// After a failed copy, the server reports the truncated request.
		_, _ = io.Copy(command.stdin, request.body)
		_ = command.stdin.Close()
	}()
	response.Header.Set("Content-Type", "application/x-"+request.service+"-result")
	response.Body = command
	return response, nil
}

// streamAdvertisement returns the output of command up to its first flush packet, after the header that HTTP adds.
func streamAdvertisement(command *sshCommand, service string) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() {
		defer command.Close()
		buffered := bufio.NewWriter(writer) // It keeps a write error for Flush.
		_, _ = buffered.Write(append(appendPacket(nil, "# service="+service+"\n"), flushPacket...))
		err := copyUntilFlush(buffered, command)
		if err == nil {
			// End the conversation as git does, or the server logs an error.
			_, _ = io.WriteString(command.stdin, flushPacket)
			_ = command.stdin.Close()
			_, _ = io.Copy(io.Discard, command)
		}
		_ = writer.CloseWithError(cmp.Or(err, buffered.Flush()))
	}()
	return reader
}

// getLFSEndpoint runs git-lfs-authenticate, whose token stays in the proxy.
func (s sshServer) getLFSEndpoint(ctx context.Context, operation string) (endpoint lfsAction, err error) {
	path := s.client.repository.remote.Path
	if !plainPathPattern().MatchString(path) { // git-lfs quotes no path, so a server may not expect quotes.
		path = process.ShellQuote(path)
	}
	command, err := s.startCommand(ctx, "git-lfs-authenticate "+path+" "+operation, "")
	if err != nil {
		return endpoint, err
	}
	defer command.Close()
	_ = command.stdin.Close()
	if json.UnmarshalRead(io.LimitReader(command, maxBatchBytes), &endpoint) != nil || endpoint.Href == "" {
		return endpoint, fmt.Errorf("git-lfs-authenticate on %s returned no URL", s.client.repository.remote.Host)
	}
	return endpoint, nil
}

// sshCommand is a remote command on its own connection. Read reads its standard output, and Close disconnects.
type sshCommand struct {
	*bufio.Reader
	io.Closer
	stdin io.WriteCloser
}

// startCommand returns once commandLine has produced output. If it exits without any, the error quotes its stderr.
func (s sshServer) startCommand(ctx context.Context, commandLine, gitProtocol string) (_ *sshCommand, err error) {
	connection, err := connectSSH(ctx, s.client.transport, s.client.repository.remote, s.client.credentials)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = connection.Close()
		}
	}()
	session, err := connection.NewSession()
	if err != nil {
		return nil, err
	}
	if gitProtocol != "" {
		_ = session.Setenv("GIT_PROTOCOL", gitProtocol) // A server that rejects the variable uses version 0.
	}
	// These fail only for a session that has started.
	stdin, _ := session.StdinPipe()
	stdout, _ := session.StdoutPipe()
	stderr, _ := session.StderrPipe()
	if err := session.Start(commandLine); err != nil {
		return nil, err
	}
	stderrText := make(chan string, 1)
	go func() {
		text, _ := io.ReadAll(io.LimitReader(stderr, maxErrorBodyBytes))
		stderrText <- string(text)
		_, _ = io.Copy(io.Discard, stderr) // Unread output would fill the channel's window.
	}()
	command := &sshCommand{Reader: bufio.NewReader(stdout), Closer: connection, stdin: stdin}
	if _, err := command.Peek(1); err != nil {
		return nil, s.buildCommandError(session, <-stderrText)
	}
	return command, nil
}

func (s sshServer) buildCommandError(session *ssh.Session, stderrText string) error {
	cause := strings.TrimSuffix(strings.Join(strings.Fields(stderrText), " "), ".")
	if cause == "" {
		cause = fmt.Sprint("the command printed nothing: ", session.Wait())
	}
	return newStatusError(http.StatusForbidden, "the server rejected the request for %s: %.500s. Check that the repository exists, and that the key of spec.git.secretRef may access it.",
		s.client.repository.remote, cause)
}
