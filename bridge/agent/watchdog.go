package agent

import (
	"encoding/json/jsontext"
	"sync/atomic"
	"time"
)

// probeMethod is implemented by no agent, so a responsive agent rejects it immediately.
const probeMethod = "_qwend/probe"

// watchdog distinguishes an agent with one stalled session from an unresponsive agent.
type watchdog struct {
	probeTimeout                                 time.Duration
	isProbing, hasReceivedOutput, isUnresponsive atomic.Bool
}

// ProbeLiveness sends a probe request. If the agent then writes no output
// within the probe timeout it is stopped, so that the next call starts a new process.
func (c *Conn) ProbeLiveness() {
	w := &c.watchdog
	if w.probeTimeout == 0 || w.isProbing.Swap(true) {
		return
	}
	w.hasReceivedOutput.Store(false)
	probe := Request{Method: probeMethod, Params: []jsontext.Value{jsontext.Value("{}")}}
	_, _ = c.SendRequest(probe, func(jsontext.Value, error) {}) // A probe that cannot be sent times out too.
	go func() {
		defer w.isProbing.Store(false)
		select {
		case <-c.done:
		case <-time.After(w.probeTimeout):
			if !w.hasReceivedOutput.Load() {
				w.isUnresponsive.Store(true)
				c.terminateAgent()
			}
		}
	}()
}
