package stream

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
)

// slowReader delivers 1,000 bytes per second.
type slowReader struct{ io.Reader }

func (r slowReader) Read(p []byte) (int, error) {
	time.Sleep(time.Second)
	return r.Reader.Read(p[:min(len(p), 1000)])
}

func TestSlowMessageIsRejectedWithItsIDAndReleasesItsReservation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := memlimit.New()
		for size, slow := range map[int]bool{290_000: false, 1_000_000: true} {
			sent := `{"params":{"text":"` + strings.Repeat("x", size) + `"},"id":7}`
			reservation, stalled := memory.NewReservation(), time.AfterFunc(stallTimeout, func() { t.Error("the message counted as stalled") })
			actual, rejection, err := readMessage(newTimedReader(slowReader{strings.NewReader(sent)}, func() { stalled.Reset(stallTimeout) }), &reservation)
			stalled.Stop()
			expected := `{"params":{"text":""},"id":7}`
			if !slow {
				expected = sent
				reservation.Release()
			}
			if string(actual) != expected || wire.HasCode(rejection, wire.CodeBodyTimeout) != slow || err != nil {
				t.Errorf("%d bytes: actual %.100s, %v, %v", size, actual, rejection, err)
			}
		}
		if all := memory.NewReservation(); all.Grow(memlimit.Bytes) != nil {
			t.Error("the reservation was not released")
		}
	})
}

// connResponseWriter applies read deadlines to conn.
type connResponseWriter struct {
	http.ResponseWriter
	conn net.Conn
}

func (d connResponseWriter) SetReadDeadline(deadline time.Time) error {
	return d.conn.SetReadDeadline(deadline)
}

func TestBodyIsRejectedAfterStallOrMessageTimeout(t *testing.T) {
	const size = 1 << 20
	for name, row := range map[string]struct {
		sent       io.Reader
		isRejected bool
		after      time.Duration
	}{
		"slow":     {sent: io.MultiReader(slowReader{strings.NewReader(strings.Repeat("x", 200_000))}, strings.NewReader(strings.Repeat("x", size-200_000))), after: 201 * time.Second},
		"stalled":  {sent: strings.NewReader(strings.Repeat("x", size/2)), isRejected: true, after: stallTimeout},
		"too slow": {sent: slowReader{strings.NewReader(strings.Repeat("x", size))}, isRejected: true, after: messageTimeout + time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			sender, conn := net.Pipe()
			sent := make(chan struct{})
			go func() {
				defer close(sent)
				_, _ = io.Copy(sender, row.sent)
			}()
			startTime, reservation := time.Now(), memlimit.New().NewReservation()
			request := &http.Request{ContentLength: size, Body: io.NopCloser(io.LimitReader(conn, size))}
			body, err := ReadBody(connResponseWriter{conn: conn}, request, &reservation)
			if wire.HasCode(err, wire.CodeBodyTimeout) != row.isRejected || (len(body) == size) == row.isRejected || time.Since(startTime) != row.after {
				t.Errorf("%s: actual %d bytes and %v after %v", name, len(body), err, time.Since(startTime))
			}
			_ = conn.Close()
			<-sent
		})
	}
}
