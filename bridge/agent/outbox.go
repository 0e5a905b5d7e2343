package agent

import (
	"io"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
)

// maxBacklogBytes limits the messages that are queued for an agent that does not read its stdin.
const maxBacklogBytes = 4 * wire.MaxFrameBytes

var errBacklogFull = wire.Errorf(wire.CodeAgentUnavailable, "agent stdin backlog exceeds %d bytes", maxBacklogBytes)

// outgoingMessage is a message that has not been written to the agent yet.
type outgoingMessage struct {
	frame       []byte
	reservation memlimit.Reservation
}

// outbox queues messages for the agent, so that a sender never waits for the pipe.
type outbox struct {
	hasMessages chan struct{}

	mu           sync.Mutex
	messages     []outgoingMessage
	backlogBytes int
	closeCause   error
}

func newOutbox() *outbox { return &outbox{hasMessages: make(chan struct{}, 1)} }

func (o *outbox) enqueueMessage(message outgoingMessage) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	err := o.closeCause
	if err == nil && o.backlogBytes > maxBacklogBytes {
		err = errBacklogFull
	}
	if err != nil {
		message.reservation.Release()
		return err
	}
	message.frame = append(message.frame, '\n')
	o.messages, o.backlogBytes = append(o.messages, message), o.backlogBytes+len(message.frame)
	select {
	case o.hasMessages <- struct{}{}:
	default:
	}
	return nil
}

// writeMessages writes queued messages to stdin until a write fails or done is closed.
func (o *outbox) writeMessages(stdin io.Writer, done <-chan struct{}) error {
	for {
		select {
		case <-o.hasMessages:
		case <-done:
			return nil
		}
		o.mu.Lock()
		messages := o.messages
		o.messages, o.backlogBytes = nil, 0
		o.mu.Unlock()
		for i := range messages {
			if _, err := stdin.Write(messages[i].frame); err != nil {
				releaseMessages(messages[i:])
				return err
			}
			releaseMessages(messages[i : i+1])
		}
	}
}

// close discards the queued messages, and makes enqueue fail with cause.
func (o *outbox) close(cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	releaseMessages(o.messages)
	o.closeCause, o.messages = cause, nil
}

// releaseMessages frees the memory of messages that were written or discarded.
func releaseMessages(messages []outgoingMessage) {
	for i := range messages {
		messages[i].reservation.Release()
	}
	clear(messages)
}
