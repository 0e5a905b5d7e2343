package tokencounter

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

var discardLog = slog.New(slog.DiscardHandler)

func addInput(t *testing.T, c *Counter, tokens int64) {
	t.Helper()
	testutil.Must(c.Reserve(t.Context(), 1))(wire.TokenUsage{InputTokens: tokens})
}

func expectCounts(t *testing.T, c *Counter, today, total int64) {
	t.Helper()
	snapshot, _ := c.GetSnapshot()
	summary := snapshot.Summarize(time.Now())
	testutil.ExpectEqual(t, "tokens today and in total", [2]int64{summary.Today.Sum(), summary.Total.Sum()}, [2]int64{today, total})
}

func TestBudgetRejectsUntilMidnightOrARaise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := Open("", discardLog)
		c.SetBudget(100)
		time.Sleep(23 * time.Hour)
		addInput(t, c, 99)
		addInput(t, c, 1)
		err := testutil.GetError(c.Reserve(t.Context(), 1))
		if !wire.HasCode(err, wire.CodeBudgetExceeded) || !strings.Contains(err.Error(), "100 tokens per day") || !strings.Contains(err.Error(), "2000-01-02T00:00:00Z") {
			t.Errorf("error = %v", err)
		}
		c.SetBudget(101)
		addInput(t, c, 50)
		time.Sleep(time.Hour)
		addInput(t, c, 7)
		expectCounts(t, c, 7, 157)
	})
}

func TestParallelRequestsWaitWhileTheBudgetIsReserved(t *testing.T) {
	for usedTokens, isAdmitted := range map[int64]bool{10: true, 100: false} {
		synctest.Test(t, func(t *testing.T) {
			c, result := Open("", discardLog), make(chan error, 1)
			c.SetBudget(100)
			commit := testutil.Must(c.Reserve(t.Context(), 100))
			go func() { result <- testutil.GetError(c.Reserve(t.Context(), 1)) }()
			synctest.Wait()
			testutil.ExpectEqual(t, "results before the commit", len(result), 0)
			commit(wire.TokenUsage{OutputTokens: usedTokens})
			testutil.ExpectEqual(t, "admitted", <-result == nil, isAdmitted)
		})
	}
}

func TestCountsSurviveAKillAndTheFileNeverGrows(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		c := Open(dir, discardLog)
		for range 200 {
			time.Sleep(24 * time.Hour)
			addInput(t, c, 2)
			addInput(t, c, 3)
		}
		reopened := Open(dir, discardLog)
		expectCounts(t, reopened, 5, 1000)
		snapshot, _ := reopened.GetSnapshot()
		testutil.ExpectEqual(t, "days", len(snapshot.Days), wire.MaxUsageDays)
		testutil.ExpectEqual(t, "size", testutil.Must(os.Stat(filepath.Join(dir, fileName))).Size(), fileBytes)
	})
}

func TestCountsInMemoryAreAddedOnceTheFileCanBeOpened(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "proxy")
	synctest.Test(t, func(t *testing.T) {
		addInput(t, Open(dir, discardLog), 1)
		testutil.RequireNoError(t, os.Rename(dir, dir+".moved"))
		testutil.WriteFile(t, dir, "not a directory")
		c := Open(dir, discardLog)
		addInput(t, c, 10)
		time.Sleep(24 * time.Hour)
		testutil.RequireNoError(t, os.Remove(dir))
		testutil.RequireNoError(t, os.Rename(dir+".moved", dir))
		addInput(t, c, 100)
		snapshot, _ := Open(dir, discardLog).GetSnapshot()
		testutil.ExpectEqual(t, "stored", fmt.Sprint(snapshot.Total, snapshot.Days), "{111 0 0} [{2000-01-02 {100 0 0}} {2000-01-01 {11 0 0}}]")
	})
}

const recordV1 = `{"version":1,"day":{"date":"2000-01-01","inputTokens":4,"outputTokens":2,"cachedTokens":1},"total":{"inputTokens":40,"outputTokens":20,"cachedTokens":10}}`

func TestDamagedRecordLosesOnlyItsDay(t *testing.T) {
	dir := t.TempDir()
	testutil.WriteFile(t, filepath.Join(dir, fileName), fmt.Sprintf("%-511s\n%-511s\n", recordV1[:50], recordV1))
	synctest.Test(t, func(t *testing.T) { expectCounts(t, Open(dir, discardLog), 6, 60) })
}

func TestNewerFormatIsNotOverwritten(t *testing.T) {
	dir, content := t.TempDir(), `{"version":2,"day":7}`
	testutil.WriteFile(t, filepath.Join(dir, fileName), content)
	addInput(t, Open(dir, discardLog), 1)
	testutil.ExpectEqual(t, "file", string(testutil.Must(os.ReadFile(filepath.Join(dir, fileName)))), content)
}

func FuzzStoredDaysAreValidAndSorted(f *testing.F) {
	f.Add(bytes.Repeat(padRecord([]byte(recordV1)), 2))
	f.Fuzz(func(t *testing.T, content []byte) {
		stored, _ := parseRecords(content, discardLog)
		for index, day := range stored.Days {
			if offset, err := getRecordOffset(day.Date); err != nil || offset < 0 || offset >= fileBytes || index > 0 && day.Date >= stored.Days[index-1].Date {
				t.Errorf("days = %v", stored.Days)
			}
		}
	})
}
