package eventlog

import (
	"fmt"
	"slices"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func reportTimePerEvent(b *testing.B, events int) {
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*events), "ns/event")
}

func BenchmarkAppend(b *testing.B) {
	for _, size := range []int{1, 200} {
		b.Run(fmt.Sprint("batch=", size), func(b *testing.B) {
			l, _ := openLog(b, Options{MaxLogBytes: 64 << 20})
			batch := slices.Repeat([]wire.Event{buildNumberedEvent(1, 200)}, size)
			b.ReportAllocs()
			for b.Loop() {
				l.Append(batch...)
			}
			reportTimePerEvent(b, size)
		})
	}
}

func BenchmarkRead(b *testing.B) {
	const events = 20_000
	for name, tail := range map[string]int{"memory": 1 << 30, "disk": 1} {
		b.Run(name, func(b *testing.B) {
			l, _ := openLog(b, Options{TailBytes: tail, TailEvents: tail})
			for range events / 200 {
				l.Append(slices.Repeat([]wire.Event{buildNumberedEvent(1, 200)}, 200)...)
			}
			b.ReportAllocs()
			for b.Loop() {
				c := l.NewCursor(0)
				for n := 0; n < events; {
					n += len(testutil.Must(c.Read()))
				}
				c.Close()
			}
			reportTimePerEvent(b, events)
		})
	}
}
