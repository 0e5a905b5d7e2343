// Package shell runs `sh -c` scripts and collects their output.
package shell

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/process"
	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

// maxLineBytes is the size at which a line without a newline is split.
const maxLineBytes = 32 << 10

// Script is a running `sh -c` with all its descendants.
//
// A background process keeps the output pipe open, so EOF cannot mark the end
// of the shell's output. Instead, Wait writes exitMarker to the pipe after the shell has exited.
type Script struct {
	process        *process.Process
	reader, writer *os.File
	exitMarker     string
	// markerRead is closed once all output before exitMarker has been handled.
	markerRead chan struct{}
}

// Start calls handleLine for each line of the script's stdout and stderr, as valid UTF-8 with its
// newline and without the secrets in env. isBackground is true for lines written after the shell exited.
func Start(script, dir string, env []string, handleLine func(line string, isBackground bool)) (*Script, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	shell := exec.Command("/bin/sh", "-c", NormalizeScript(script)) //nolint:noctx // Kill ends the whole process tree.
	shell.Dir, shell.Env, shell.Stdout, shell.Stderr = dir, env, writer, writer
	started, err := process.Start(shell)
	if err != nil {
		return nil, errors.Join(err, reader.Close(), writer.Close())
	}
	s := &Script{process: started, reader: reader, writer: writer, exitMarker: rand.Text() + "\n", markerRead: make(chan struct{})}
	secrets := redact.InEnv(env)
	go s.readLines(func(line string, isBackground bool) {
		handleLine(redact.Text(strings.ToValidUTF8(line, "\uFFFD"), secrets...), isBackground)
	})
	return s, nil
}

// NormalizeScript converts CRLF line endings, which sh would take as part of each line's last word.
func NormalizeScript(script string) string { return strings.ReplaceAll(script, "\r\n", "\n") }

// Process returns the shell's process.
func (s *Script) Process() *process.Process { return s.process }

// Wait returns once the shell has exited and its output has been handled. If ctx ends first, it kills
// the script. The text of its error continues a sentence about the script.
func (s *Script) Wait(ctx context.Context) (err error) {
	select {
	case <-s.process.Exited():
		if status := s.process.Status(); status.Signaled() {
			err = fmt.Errorf("was terminated by signal %d (%s)", status.Signal(), status.Signal())
		} else if status.ExitStatus() != 0 {
			err = fmt.Errorf("exited with status %d", status.ExitStatus())
		}
	case <-ctx.Done():
		s.process.Kill()
		err = fmt.Errorf("was killed: %w", context.Cause(ctx))
	}
	if _, writeErr := io.WriteString(s.writer, s.exitMarker); writeErr == nil {
		<-s.markerRead
	}
	return err
}

// Kill ends the script's remaining processes and closes the pipe.
func (s *Script) Kill() {
	s.process.Kill()
	_, _ = s.writer.Close(), s.reader.Close() // The pipe has no data that is still needed.
}

// readLines drains the pipe until Kill closes it, so that a background process never blocks on its output.
func (s *Script) readLines(handleLine func(line string, isBackground bool)) {
	scanner := bufio.NewScanner(s.reader)
	scanner.Split(s.splitLine)
	isBackground := false
	for scanner.Scan() {
		line, isMarker := strings.CutSuffix(scanner.Text(), s.exitMarker)
		switch {
		case !isMarker:
			handleLine(line, isBackground)
			continue
		case line != "": // The shell's last line had no newline.
			handleLine(line+"\n", false)
		}
		isBackground = true
		close(s.markerRead)
	}
}

// splitLine is a bufio.SplitFunc that keeps the newline, and never splits inside exitMarker.
func (s *Script) splitLine(data []byte, _ bool) (advance int, line []byte, err error) {
	length := bytes.IndexByte(data, '\n') + 1
	if length == 0 && len(data) >= maxLineBytes+len(s.exitMarker) {
		length = maxLineBytes
	}
	if length == 0 {
		return 0, nil, nil
	}
	return length, data[:length], nil
}
