package fakeagent

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
)

// storedPromptBytes is the length of the prefix of each prompt that is stored.
const storedPromptBytes = 200

// sharedState is the state that survives a restart of the agent.
type sharedState struct {
	stateDir      string
	recording     bool
	isStorageFull atomic.Bool

	mu               sync.Mutex
	promptsBySession map[string][]string
	gates            map[string]chan struct{}
	received         []*jsonrpc.Frame
	modelRequests    []ModelRequest
	modelError       string
}

func (s *sharedState) recordFrame(f *jsonrpc.Frame) {
	if s.recording {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.received = append(s.received, f)
	}
}

func (s *sharedState) getPrompts(sessionID string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.loadPromptsLocked(sessionID))
}

func (s *sharedState) loadPromptsLocked(sessionID string) []string {
	if s.promptsBySession == nil {
		s.promptsBySession = map[string][]string{}
	}
	if s.promptsBySession[sessionID] == nil && s.stateDir != "" {
		s.promptsBySession[sessionID] = readPrompts(s.getTranscriptPath(sessionID))
	}
	return s.promptsBySession[sessionID]
}

// recordModelRequest returns the entry that represents a prompt in a session's
// context. Only a recording agent keeps the preamble and the full text.
func (s *sharedState) recordModelRequest(context []string, preamble, prompt string) (entry string) {
	if !s.recording {
		return strings.Clone(strings.ReplaceAll(prompt[:min(len(prompt), storedPromptBytes)], "\n", " "))
	}
	request := ModelRequest{Context: slices.Clip(context), Prompt: prompt}
	if preamble != "" {
		request.Context = append(request.Context, preamble)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.modelRequests = append(s.modelRequests, request)
	return strings.ReplaceAll(preamble+prompt, "\n", " ")
}

// storePrompt appends prompt to the context that a restore of the session gets.
func (s *sharedState) storePrompt(sessionID, prompt string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	prompts := s.loadPromptsLocked(sessionID)
	s.promptsBySession[sessionID] = append(prompts, prompt)
	if s.stateDir == "" {
		return nil
	}
	file, err := os.OpenFile(s.getTranscriptPath(sessionID), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(prompt + "\n")
	return errors.Join(err, file.Close())
}

func (s *sharedState) getTranscriptPath(sessionID string) string {
	return filepath.Join(s.stateDir, url.PathEscape(sessionID)+".txt")
}

func readPrompts(path string) (prompts []string) {
	data, _ := os.ReadFile(path) // A missing file means no prompts.
	for line := range strings.Lines(string(data)) {
		prompts = append(prompts, strings.TrimSuffix(line, "\n"))
	}
	return prompts
}

// ReadStoredPrompts returns the prefix of every prompt that an agent started with stateDir as its
// StateDir.
func ReadStoredPrompts(stateDir string) (prompts []string) {
	entries, _ := os.ReadDir(stateDir)
	for _, entry := range entries {
		prompts = append(prompts, readPrompts(filepath.Join(stateDir, entry.Name()))...)
	}
	return prompts
}

func (s *sharedState) getGate(name string) chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gates == nil {
		s.gates = map[string]chan struct{}{}
	}
	if s.gates[name] == nil {
		s.gates[name] = make(chan struct{})
	}
	return s.gates[name]
}

func (s *sharedState) openGate(name string) {
	gate := s.getGate(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-gate:
	default:
		close(gate)
	}
}
