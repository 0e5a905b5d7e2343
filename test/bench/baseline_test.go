//go:build bench && linux

package bench

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// baselineVariable names another build of qwend, such as that of the latest release, by its absolute path.
const baselineVariable = "BASELINE_QWEND"

const launchesPerBuild = 9

var baseline = &product{"baseline", func(t *testing.T, s *server) (args, env []string) {
	args, env = qwend.command(t, s)
	args[0] = os.Getenv(baselineVariable)
	return args, env
}, allTransports}

// TestCompareWithBaseline prints each row for two builds of qwend, as the median of several launches.
// The builds alternate, so that a change in the machine's load affects both.
func TestCompareWithBaseline(t *testing.T) {
	if os.Getenv(baselineVariable) == "" {
		t.Skipf("%s is not set", baselineVariable)
	}
	table := "| Cost | Baseline | qwend | Ratio |\n|---|--:|--:|--:|\n"
	for _, r := range slices.Concat(rows, []row{{"CPU per empty turn", "µs", nil, measureCPUPerEmptyTurn}}) {
		t.Run(strings.ReplaceAll(r.name, "/", ""), func(t *testing.T) { table += r.compareWithBaseline(t) })
	}
	fmt.Print("\n", table, "\n")
}

func (r row) compareWithBaseline(t *testing.T) string {
	costs := map[*product][]float64{}
	for range launchesPerBuild {
		for _, p := range []*product{baseline, qwend} {
			if !t.Run(p.name, func(t *testing.T) {
				if err := recoverError(func() { costs[p] = append(costs[p], r.measure(t.Context(), t, launchServer(t, p, t.TempDir()))) }); err != nil {
					t.Fatal(err)
				}
			}) {
				t.FailNow()
			}
		}
	}
	baselineCost, cost := computeQuantile(costs[baseline], 0.5), computeQuantile(costs[qwend], 0.5)
	return fmt.Sprintf("| %s | %s %s | %s %s | %.2f |\n", r.name, formatNumber(baselineCost), r.unit, formatNumber(cost), r.unit, cost/baselineCost)
}

func measureCPUPerEmptyTurn(ctx context.Context, _ *testing.T, s *server) float64 {
	client, turns := dialWebSocket(ctx, s), scaleForShortRun(400)
	return measureMedian(func() float64 {
		return s.measureCPUTime(turns, repeatWork(turns, func() { client.runTurn("@nop", 0) }))
	})
}
