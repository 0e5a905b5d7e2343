// Package chaos drives a daemon through random prompts, votes, cancels, disconnects, transport
// switches and faults. It then checks each client's frames and the model's context against the log.
// The property test runs it in one process, and the soak test on the built binary.
//
// A seed fixes the steps, but not their interleaving with the daemon's work, so a failed seed may
// need several runs to fail again.
package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/rawclient"
)

// System is a daemon with the fake agent. Its address never changes.
type System interface {
	Target() rawclient.Target
	KillAgent()
	// Restart stops the daemon, with SIGKILL unless graceful is true, and starts it again.
	Restart(graceful bool)
	// ListPrompts returns the text of every prompt that the agent has received.
	ListPrompts() []string
}

// Config sets the size of a run.
type Config struct {
	Seed              uint64
	Sessions, Clients int // Clients is per session.
	// Pause is the longest wait between two steps. Other waits are multiples of it.
	Pause time.Duration
	// MaxChunks bounds the chunks of one burst.
	MaxChunks int
	// Backend may be nil. The model's context is then not checked.
	Backend Backend
}

// Run is a run in progress. Only the test's goroutine may call its methods.
type Run struct {
	Config
	t      testing.TB
	system System
	random *rand.Rand
	ctx    context.Context
	stop   func()

	// generation is incremented before and after each restart, so it is odd during a restart.
	generation atomic.Int64
	// gatePath is the file that the agent's @wait waits for.
	gatePath string
	sessions []*session
	prompts  map[string]*prompt
	// StepCounts is the number of steps of each action.
	StepCounts map[string]int
}

type session struct {
	id      string
	clients []*client
}

type prompt struct {
	name, text string
	chunkCount int // The number of chunks in the complete turn.
	rejected   atomic.Bool
}

// Start starts the sessions and their clients.
func Start(t testing.TB, system System, config Config) *Run {
	r := &Run{
		Config: config, t: t, system: system, random: rand.New(rand.NewPCG(config.Seed, 0)),
		gatePath: filepath.Join(t.TempDir(), "gate"), prompts: map[string]*prompt{}, StepCounts: map[string]int{},
	}
	ctx, cancel := context.WithCancel(t.Context())
	var followers sync.WaitGroup
	r.ctx, r.stop = ctx, func() { cancel(); followers.Wait() }
	t.Cleanup(r.stop)

	for range config.Sessions {
		var created wire.Session
		testutil.WaitUntil(t, "a session is created", func() bool {
			var err error
			if created, err = system.Target().CreateSession(ctx); err != nil {
				t.Log(err) // Under load, the short timeouts of a test system can expire.
			}
			return err == nil
		})
		s := &session{id: created.SessionID}
		for i := range config.Clients {
			c := newClient(r, s, fmt.Sprint("client-", i), created.Cursor, pickRandom(r, rawclient.Transports...))
			s.clients = append(s.clients, c)
			followers.Go(c.followSession)
		}
		r.sessions = append(r.sessions, s)
	}
	return r
}

func pickRandom[T any](r *Run, choices ...T) T { return choices[r.random.IntN(len(choices))] }

// Step performs one random action.
func (r *Run) Step(faults Faults) {
	action := r.injectRandomFault(faults)
	if action == "" {
		action = r.performClientAction()
	}
	r.StepCounts[action]++
	if pause := time.Duration(r.random.Int64N(int64(r.Pause))); r.random.IntN(2) == 0 {
		time.Sleep(pause)
	}
}

// performClientAction makes a random client perform a random action, and returns the action's name.
func (r *Run) performClientAction() string {
	c := pickRandom(r, pickRandom(r, r.sessions...).clients...)
	action := pickRandom(r, "prompt", "prompt", "prompt", "resend", "vote", "vote", "vote", "cancel", "disconnect", "disconnect", "switch", "switch", "abandon", "stall")
	switch action {
	case "prompt":
		c.submitPrompt(r.newPrompt(r.generateScript()))
	case "resend":
		c.resendLatestPrompt()
	case "vote":
		c.sendVote(pickRandom(r, "allow", "reject", wire.OutcomeCancelled, "not-offered"))
	case "cancel":
		c.runOnConnection(func(conn *rawclient.Conn) error { return conn.Cancel() })
	case "disconnect":
		c.dropConnection("")
	case "switch":
		c.dropConnection(pickRandom(r, rawclient.Transports...))
	case "abandon":
		c.abandonConnection()
	case "stall":
		c.stallReading(time.Duration(r.random.Int64N(int64(20 * r.Pause))))
	}
	return action
}

func (r *Run) generateScript() (directives []string, chunks int) {
	for range 1 + r.random.IntN(3) {
		n := 1 + r.random.IntN(r.MaxChunks)
		switch r.random.IntN(12) {
		case 0, 1, 2, 3:
			directives, chunks = append(directives, fmt.Sprint("@chunks ", n)), chunks+n
		case 4, 5, 6:
			directives, chunks = append(directives, fmt.Sprint("@chunks 5 ", r.Pause)), chunks+5
		case 7, 8, 9:
			directives = append(directives, pickRandom(r, "@ask", "@ask", "@ask 3"))
		case 10:
			directives = append(directives, "@wait "+r.gatePath)
		default:
			directives = append(directives, pickRandom(r, "@fail", "@nop", fmt.Sprint("@size ", 100*n)))
		}
	}
	return directives, chunks
}

func (r *Run) newPrompt(directives []string, chunks int) *prompt {
	p := &prompt{name: fmt.Sprint("p", len(r.prompts)), chunkCount: chunks}
	p.text = "@tag " + p.name + " " + strings.Join(directives, " ")
	r.prompts[p.name] = p
	return p
}

const maxFinalAttempts = 4

// Finish lets every turn end, verifies that each session still accepts a prompt, stops the clients,
// and runs the checks. It returns the number of events.
func (r *Run) Finish() (events int) {
	if err := os.WriteFile(r.gatePath, nil, 0o600); err != nil {
		r.t.Fatal(err)
	}
	r.clearFaults()
	finalPrompts := map[*session]*prompt{}
	for _, s := range r.sessions {
		// Only one client votes from here on, which verifies that it received every pending request.
		voter := pickRandom(r, s.clients...)
		r.waitUntil(s, "every prompt is answered", func() bool {
			voter.sendVote("allow")
			return checkAllClients(s.clients, (*client).hasNoPendingPrompts)
		})
		// A turn fails if it is the first to find that the agent has exited or is frozen.
		for attempt := 0; attempt < maxFinalAttempts && !voter.hasReceivedSuccess(finalPrompts[s]); attempt++ {
			last := r.newPrompt([]string{"@chunks 1"}, 1)
			voter.submitPrompt(last)
			r.waitUntil(s, "every client has seen the last turn", func() bool {
				voter.sendVote("allow")
				return checkAllClients(s.clients, func(c *client) bool { return c.hasReceivedEnd(last) })
			})
			finalPrompts[s] = last
		}
	}
	r.stop()

	runCounts := map[string]int{}
	for _, text := range r.system.ListPrompts() {
		runCounts[strings.Fields(text + " -")[1]]++
	}
	for _, s := range r.sessions {
		log := r.checkLog(s, runCounts)
		if resultCode := log.turns[finalPrompts[s].name].end.ResultCode; resultCode != wire.StopEndTurn {
			r.t.Errorf("the last turn ended with %s", resultCode)
		}
		for _, c := range s.clients {
			c.checkAgainstLog(log)
		}
		if r.Backend != nil {
			r.checkModelContext(log)
		}
		if r.t.Failed() {
			r.failWithReport(s, "the checks failed")
		}
		events += len(log.events)
	}
	return events
}

func checkAllClients(clients []*client, condition func(*client) bool) bool {
	for _, c := range clients {
		if !condition(c) {
			return false
		}
	}
	return true
}

func (r *Run) waitUntil(s *session, description string, condition func() bool) {
	for deadline := time.Now().Add(testutil.Timeout); !condition(); time.Sleep(r.Pause) {
		if time.Now().After(deadline) || r.t.Failed() {
			r.failWithReport(s, "timed out waiting until "+description)
		}
	}
}

func (r *Run) readHistory(s *session) []rawclient.Frame {
	events, err := rawclient.ReadHistory(r.t.Context(), r.system.Target(), s.id)
	if err != nil {
		r.t.Fatal(err)
	}
	return events
}

func (r *Run) failWithReport(s *session, reason string) {
	r.stop()
	var report strings.Builder
	for _, e := range r.readHistory(s) {
		if e.Type != wire.EventSessionUpdate {
			fmt.Fprintln(&report, e.ID, e.Type, e.PromptID, e.Originator, e.RequestID, e.ResultCode, e.Reason)
		}
	}
	for _, c := range s.clients {
		fmt.Fprintln(&report, c.describeState())
	}
	text := report.String()
	r.t.Fatalf("seed %d: %s. The end of session %s:\n%s", r.Seed, reason, s.id, text[max(0, len(text)-8<<10):])
}
