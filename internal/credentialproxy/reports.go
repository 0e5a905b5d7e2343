package credentialproxy

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/modelproxy"
	"qwenworkspace.dev/qwen-workspaces/internal/credentialproxy/tokencounter"
)

const (
	// subscriberQueueLength bounds the reports that wait for one subscriber; later reports are dropped.
	subscriberQueueLength = 64
	// reconnectWindow is how long after the proxy's start a running daemon may not have connected yet.
	reconnectWindow = 10 * reconnectInterval
)

// streamMessage is one line of the stream of reports. It has exactly one member.
type streamMessage struct {
	Report *modelproxy.Report     `json:"report,omitzero"`
	Usage  *tokencounter.Snapshot `json:"usage,omitzero"`
	// Barrier is the id from a POST request. All earlier reports and the current usage precede it.
	Barrier string `json:"barrier,omitzero"`
}

// reportBroadcaster streams model reports and the usage to the daemon as JSON lines. The
// kernel closes that stream when the daemon exits, for whatever reason, so
// the stream also indicates to the proxy whether the daemon is running.
type reportBroadcaster struct {
	startTime time.Time
	counter   *tokencounter.Counter // Nil if tokens are not counted.
	// unsubscribed holds a value after a subscriber has disconnected.
	unsubscribed chan struct{}

	mu     sync.Mutex
	queues map[chan streamMessage]struct{}
}

func newReportBroadcaster(counter *tokencounter.Counter) *reportBroadcaster {
	return &reportBroadcaster{
		startTime: time.Now(), counter: counter, unsubscribed: make(chan struct{}, 1), queues: map[chan streamMessage]struct{}{},
	}
}

func (b *reportBroadcaster) publishReport(report modelproxy.Report) {
	b.publishMessage(streamMessage{Report: &report})
}

func (b *reportBroadcaster) publishMessage(message streamMessage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for queue := range b.queues {
		select {
		case queue <- message:
		default:
		}
	}
}

func (b *reportBroadcaster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		b.publishMessage(streamMessage{Barrier: fmt.Sprintf("%.64s", r.URL.RawQuery)})
		return
	}
	queue, unsubscribe := b.addSubscriber()
	defer unsubscribe()
	w.Header().Set("Content-Type", "application/jsonl")
	writeMessage := func(message streamMessage) {
		_, _ = w.Write(append(wire.MustMarshal(message), '\n')) // Flush returns the error.
	}
	var usageChanged <-chan struct{}
	writeUsage := func() {
		var snapshot tokencounter.Snapshot
		snapshot, usageChanged = b.counter.GetSnapshot()
		writeMessage(streamMessage{Usage: &snapshot})
	}
	if b.counter != nil {
		writeUsage()
	}
	for http.NewResponseController(w).Flush() == nil {
		select {
		case message := <-queue:
			if message.Barrier != "" && b.counter != nil {
				writeUsage()
			}
			writeMessage(message)
		case <-usageChanged:
			writeUsage()
		case <-r.Context().Done():
			return
		}
	}
}

func (b *reportBroadcaster) addSubscriber() (messages <-chan streamMessage, unsubscribe func()) {
	queue := make(chan streamMessage, subscriberQueueLength)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.queues[queue] = struct{}{}
	return queue, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.queues, queue)
		select {
		case b.unsubscribed <- struct{}{}:
		default:
		}
	}
}

func (b *reportBroadcaster) hasSubscribers() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.queues) > 0
}

// waitForNoSubscribers returns once there is no subscriber and reconnectWindow has passed, or ctx is done.
func (b *reportBroadcaster) waitForNoSubscribers(ctx context.Context) {
	select {
	case <-time.After(time.Until(b.startTime.Add(reconnectWindow))):
	case <-ctx.Done():
	}
	for ctx.Err() == nil && b.hasSubscribers() {
		select {
		case <-b.unsubscribed:
		case <-ctx.Done():
		}
	}
}
