//go:build bench && linux

package bench

import (
	"context"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/demomodel"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/testdaemon"
)

// The waits that a launch measures, in the order of the report.
const (
	waitAfterStart = "Start to first chunk"
	waitNewSession = "New session to first chunk"
	waitNextTurn   = "Next turn to first chunk, in a git checkout"
)

// peerSettings disable in qwen serve's agent the background features that qwend disables in its own.
const peerSettings = `{"$version": 4, "general": {"enableAutoUpdate": false}, "ui": {"enableFollowupSuggestions": false},
	"memory": {"enableManagedAutoMemory": false, "enableManagedAutoDream": false, "enableAutoSkill": false},
	"tools": {"approvalMode": "default"}, "agents": {"crossSessionMessaging": false}}`

// buildRealAgentProducts returns qwend and qwen serve, each with Qwen Code and a compile cache in cacheDir.
func buildRealAgentProducts(modelURL, cacheDir string) []*product {
	modelEnv := []string{"OPENAI_BASE_URL=" + modelURL, "OPENAI_API_KEY=none", "OPENAI_MODEL=demo"}
	return []*product{
		{name: qwend.name, command: func(t *testing.T, s *server) (args, env []string) {
			return []string{testdaemon.BuildDaemon(t), "serve", "--port", s.port, "--workspace", s.workspace}, append(modelEnv, "XDG_CACHE_HOME="+cacheDir)
		}},
		{name: qwenServe.name, command: func(t *testing.T, s *server) (args, env []string) {
			settings := filepath.Join(s.home, "settings.json")
			testutil.WriteFile(t, settings, peerSettings)
			return buildQwenServeCommand(t, s), append(modelEnv,
				"QWEN_CODE_SYSTEM_SETTINGS_PATH="+settings, "QWEN_CODE_NO_RELAUNCH=true", "NODE_COMPILE_CACHE="+filepath.Join(cacheDir, "peer"))
		}},
	}
}

// TestWaitsWithRealAgent prints how long a user waits for the first chunk of an answer.
// The products alternate, so that a change of the machine's speed affects both.
func TestWaitsWithRealAgent(t *testing.T) {
	model := httptest.NewServer(&demomodel.Model{DiscardRequests: true})
	defer model.Close()
	compared := buildRealAgentProducts(model.URL+"/v1", t.TempDir())
	samples := map[*product]map[string][]float64{}
	for round := range 1 + scaleForShortRun(7) {
		for _, p := range compared {
			if round <= 1 { // The first round only fills the compile cache.
				samples[p] = map[string][]float64{}
			}
			testutil.RequireNoError(t, recoverError(func() { measureWaits(t, p, samples[p]) }))
		}
	}
	fmt.Print("\n| Wait | qwend | qwen serve | Times faster |\n|---|--:|--:|--:|\n")
	for _, name := range []string{waitAfterStart, waitNewSession, waitNextTurn} {
		own, peer := computeQuantile(samples[compared[0]][name], 0.5), computeQuantile(samples[compared[1]][name], 0.5)
		fmt.Printf("| %s | %s ms | %s ms | %.2f |\n", name, formatNumber(own), formatNumber(peer), peer/own)
	}
}

// measureWaits launches p in a new checkout, and appends each wait to samples, in ms.
func measureWaits(t *testing.T, p *product, samples map[string][]float64) {
	ctx, cancel := context.WithCancel(t.Context())
	s := launchServer(t, p, createCheckout(t, 200))
	measure := func(name string, start time.Time, client *session) {
		samples[name] = append(samples[name], toMicroseconds(client.timeFirstChunk().Sub(start))/1000)
		time.Sleep(userPause)
	}
	client := dialREST(ctx, s)
	measure(waitAfterStart, s.started, client)
	for range scaleForShortRun(5) {
		start := time.Now()
		client = dialREST(ctx, s)
		measure(waitNewSession, start, client)
	}
	for range scaleForShortRun(10) {
		measure(waitNextTurn, time.Now(), client)
	}
	cancel()
	// Node.js writes its compile cache when it exits normally.
	panicOnError(s.process.Process.Signal(syscall.SIGTERM))
	_ = s.process.Wait() // The exit status is not measured.
}

// userPause separates two prompts, as a person does, so that a wait excludes the work that follows the previous turn.
const userPause = 200 * time.Millisecond

// timeFirstChunk runs a turn, and returns when its first chunk arrived.
func (s *session) timeFirstChunk() (arrivedAt time.Time) {
	s.waitUntil(func() bool { s.expectedChunkCount = s.chunkCount; return true })
	s.promptCount++
	s.send(fmt.Sprintf(`"prompt":[%s]`, wire.TextBlock("@pong")))
	s.waitUntil(func() bool { return s.chunkCount > s.expectedChunkCount })
	arrivedAt = time.Now()
	s.waitUntil(func() bool { return s.turnEndCount >= s.promptCount })
	return arrivedAt
}
