//go:build bench && linux

package bench

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const chunksPerTurn = 200

// row is one line of the comparison.
type row struct {
	name, unit string
	// goals maps each peer to the target ratio of its cost to qwend's. A row runs only for the
	// products that have an entry.
	goals   map[*product]float64
	measure func(context.Context, *testing.T, *server) float64
}

type goals = map[*product]float64

var rows = []row{
	{"CPU per event, REST", "µs", goals{qwenServe: 12, floor: 0}, measureCPUPerEvent(overREST)},
	{"CPU per event, /acp HTTP", "µs", goals{qwenServe: 25, sandboxAgent: 8, floor: 0}, measureCPUPerEvent(overHTTP)},
	{"CPU per event, WebSocket", "µs", goals{qwenServe: 15}, measureCPUPerEvent(overWebSocket)},
	{"Wall time per event, 10,000 in one turn", "µs", goals{qwenServe: 10, floor: 0}, measureWallTimePerEvent},
	{"CPU per copy, 32 subscribers", "µs", goals{qwenServe: 12, sandboxAgent: 20, floor: 0}, measureCPUPerCopy},
	{"Replay, per event", "µs", goals{qwenServe: 8}, measureReplayPerEvent},
	{"CPU per event, 16 sessions at 100 events/s", "µs", goals{qwenServe: 3, sandboxAgent: 1.5, floor: 0}, measureCPUPerPacedEvent},
	{"Latency from agent to client, p50", "µs", goals{qwenServe: 2.5, sandboxAgent: 1, floor: 0}, measureLatency(0.5)},
	{"Latency from agent to client, p99", "µs", goals{qwenServe: 6, sandboxAgent: 1, floor: 0}, measureLatency(0.99)},
	{"An empty turn, there and back", "µs", goals{qwenServe: 4, sandboxAgent: 2}, measureEmptyTurn},
	{"Start, until initialize answers", "ms", goals{qwenServe: 125, sandboxAgent: 4, floor: 0}, measureStartTime},
	{"Resident memory, idle, one session", "MiB", goals{qwenServe: 17, sandboxAgent: 1.1, floor: 0}, measureIdleMemory},
	{"Peak memory, 16 sessions of 8,000 events", "MiB", goals{qwenServe: 17, sandboxAgent: 3.5, floor: 0}, measurePeakMemory},
	{"Read a 20 KB file", "µs", goals{qwenServe: 5}, measureFileRead},
	{"Glob over 20,000 files", "ms", goals{qwenServe: 8}, measureGlob},
}

// TestCompareWithPeers prints the comparison. It fails only if qwend or the floor does not work.
func TestCompareWithPeers(t *testing.T) {
	build := exec.Command("go", "build", "-trimpath", "-o", getBinPath(t, "test/floor"), "./floor")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the floor: %v: %s", err, output)
	}
	table := "| Cost | qwend | qwen serve | sandbox-agent | Floor | Times lower than each | Goal |\n|---|--:|--:|--:|--:|---|---|\n"
	for i, r := range rows {
		if testing.Short() && i > 1 {
			r.goals = goals{floor: 0} // Starting the peers is most of a short run.
			if _, has := rows[i].goals[floor]; !has {
				r.goals = nil
			}
		}
		t.Run(strings.ReplaceAll(r.name, "/", ""), func(t *testing.T) { table += r.runComparison(t) })
	}
	fmt.Print("\n", table, "\n")
}

func (r row) runComparison(t *testing.T) string {
	cells, costs := make([]string, len(products)), map[*product]float64{}
	var ratios, goalCells []string
	for i, p := range products {
		goal, compared := r.goals[p]
		if !compared && p != qwend {
			continue
		}
		t.Run(p.name, func(t *testing.T) {
			err := recoverError(func() { costs[p] = r.measure(t.Context(), t, launchServer(t, p, t.TempDir())) })
			switch {
			case err == nil:
				cells[i] = formatNumber(costs[p]) + " " + r.unit
			case goal == 0:
				t.Fatal(err)
			default:
				t.Log(err)
				cells[i] = "failed"
			}
		})
		if goal != 0 && costs[p] != 0 {
			ratio := costs[p] / costs[qwend]
			ratios, goalCells = append(ratios, fmt.Sprintf("%.1f", ratio)), append(goalCells, fmt.Sprint(goal))
			if ratio < goal {
				goalCells[len(goalCells)-1] += " (missed)"
			}
		}
	}
	return "| " + strings.Join(slices.Concat([]string{r.name}, cells, []string{strings.Join(ratios, ", "), strings.Join(goalCells, ", ")}), " | ") + " |\n"
}

func measureCPUPerEvent(over string) func(context.Context, *testing.T, *server) float64 {
	return func(ctx context.Context, _ *testing.T, s *server) float64 {
		client, turns := s.getClosestTransport(over)(ctx, s), scaleForShortRun(40)
		return measureMedian(func() float64 {
			return s.measureCPUTime(turns*chunksPerTurn, repeatWork(turns, func() { client.streamChunks(chunksPerTurn) }))
		})
	}
}

func measureWallTimePerEvent(ctx context.Context, _ *testing.T, s *server) float64 {
	client, chunks := s.getClosestTransport(overREST)(ctx, s), scaleForShortRun(10_000)
	return measureMedian(func() float64 { return measureWallTime(chunks, func() { client.streamChunks(chunks) }) })
}

func measureCPUPerCopy(ctx context.Context, _ *testing.T, s *server) float64 {
	const subscribers = 32
	client, turns := s.getClosestTransport(overREST)(ctx, s), scaleForShortRun(10)
	var others []*streamCounter
	for range subscribers - 1 {
		others = append(others, client.subscribe())
	}
	return measureMedian(func() float64 {
		return s.measureCPUTime(subscribers*turns*chunksPerTurn, repeatWork(turns, func() {
			client.streamChunks(chunksPerTurn)
			for _, other := range others {
				other.waitUntil(func() bool { return other.chunkCount >= client.expectedChunkCount })
			}
		}))
	})
}

func measureReplayPerEvent(ctx context.Context, _ *testing.T, s *server) float64 {
	client := dialREST(ctx, s)
	repeatWork(scaleForShortRun(35), func() { client.streamChunks(chunksPerTurn) })() // This many events fit qwen serve's ring buffer.
	return measureMedian(func() float64 { return measureWallTime(client.expectedChunkCount, client.replayHistory) })
}

// openConcurrentSessions opens 16 sessions, and returns a function that runs work in all of them
// concurrently.
func openConcurrentSessions(ctx context.Context, s *server) (count int, run func(work func(*session))) {
	clients := make([]*session, 16)
	for i := range clients {
		clients[i] = s.getClosestTransport(overREST)(ctx, s)
	}
	return len(clients), func(work func(*session)) {
		var group errgroup.Group
		for _, client := range clients {
			group.Go(func() error { return recoverError(func() { work(client) }) })
			time.Sleep(10 * time.Millisecond / 16) // Stagger the sessions, because real sessions are not synchronized.
		}
		panicOnError(group.Wait())
	}
}

func measureCPUPerPacedEvent(ctx context.Context, _ *testing.T, s *server) float64 {
	sessions, run := openConcurrentSessions(ctx, s)
	chunks := scaleForShortRun(100)
	return measureMedian(func() float64 {
		return s.measureCPUTime(sessions*chunks, func() { run(func(client *session) { client.runTurn(fmt.Sprintf("@chunks %d 10ms", chunks), chunks) }) })
	})
}

func measureLatency(q float64) func(context.Context, *testing.T, *server) float64 {
	return func(ctx context.Context, _ *testing.T, s *server) float64 {
		client, chunks := s.getClosestTransport(overREST)(ctx, s), scaleForShortRun(400)
		return measureMedian(func() float64 {
			client.waitUntil(func() bool { client.latencies = []float64{}; return true })
			client.runTurn(fmt.Sprintf("@chunks %d 2ms", chunks), chunks)
			return computeQuantile(client.latencies, q)
		})
	}
}

func measureEmptyTurn(ctx context.Context, _ *testing.T, s *server) float64 {
	client := s.getClosestTransport(overWebSocket)(ctx, s)
	return measureMedian(func() float64 {
		samples := make([]float64, scaleForShortRun(200))
		for i := range samples {
			samples[i] = measureWallTime(1, func() {
				if s.product == sandboxAgent {
					client.send(`"prompt":[{"type":"text","text":"@nop"}]`) // The POST has the reply, and the stream stalls.
				} else {
					client.runTurn("@nop", 0)
				}
			})
		}
		return computeQuantile(samples, 0.5)
	})
}

func measureStartTime(ctx context.Context, t *testing.T, s *server) float64 {
	return measureMedian(func() float64 {
		s.stopProcess()
		s.home = t.TempDir()
		s.startProcess(t)
		if s.transports[overREST] != nil {
			initializeHTTP(ctx, s)
		} else {
			testutil.Must(fetchBody(ctx, http.MethodPost, s.url+"/v1/acp/first?agent=cursor", initialize))
		}
		return toMicroseconds(time.Since(s.started)) / 1000
	})
}

func measureIdleMemory(ctx context.Context, _ *testing.T, s *server) float64 {
	s.getClosestTransport(overREST)(ctx, s).streamChunks(chunksPerTurn)
	time.Sleep(time.Duration(scaleForShortRun(2000)) * time.Millisecond)
	return s.readMemoryMiB("VmRSS")
}

func measurePeakMemory(ctx context.Context, _ *testing.T, s *server) float64 {
	_, run := openConcurrentSessions(ctx, s)
	run(func(client *session) {
		repeatWork(scaleForShortRun(8000/chunksPerTurn), func() { client.streamChunks(chunksPerTurn) })()
	})
	return s.readMemoryMiB("VmHWM")
}

func measureFileRead(ctx context.Context, _ *testing.T, s *server) float64 {
	panicOnError(os.WriteFile(filepath.Join(s.workspace, "main.go"), []byte(strings.Repeat("\tfmt.Println(\"a line of forty bytes\")  \n", 500)), 0o600))
	dialREST(ctx, s)
	reads := scaleForShortRun(300)
	return measureMedian(func() float64 {
		return measureWallTime(reads, repeatWork(reads, func() { testutil.Must(fetchBody(ctx, http.MethodGet, s.url+"/file?path=main.go", "")) }))
	})
}

// createFileTree creates files empty files in dir, 50 per directory, of which one in ten is a test file.
func createFileTree(dir string, files int) {
	for i := range files {
		packageDir := filepath.Join(dir, fmt.Sprint("area", i/1000), fmt.Sprint("package", i/50))
		if i%50 == 0 {
			panicOnError(os.MkdirAll(packageDir, 0o700))
		}
		panicOnError(os.WriteFile(filepath.Join(packageDir, fmt.Sprint("file", i, map[bool]string{true: "_test"}[i%10 == 0], ".go")), nil, 0o600))
	}
	panicOnError(os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("node_modules/\n*.log\n/dist\n"), 0o600))
}

func timeGlob(ctx context.Context, s *server, files int) (micros float64) {
	createFileTree(s.workspace, files)
	dialREST(ctx, s)
	return measureMedian(func() float64 {
		return measureWallTime(1, func() {
			if found := testutil.Must(fetchBody(ctx, http.MethodGet, s.url+"/glob?maxResults=50000&pattern=**/*_test.go", "")); strings.Count(string(found), `_test.go"`) < files/10 {
				panic("the glob missed files")
			}
		})
	})
}

func measureGlob(ctx context.Context, _ *testing.T, s *server) float64 {
	return timeGlob(ctx, s, scaleForShortRun(20_000)) / 1000
}
