package metadata

import (
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"

	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/internal/syncutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil/memorylog"
)

func TestFailedSavesShareOneRetryLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var isDiskFull atomic.Bool
		var writeCount atomic.Int64
		var savedTitle atomic.Value
		tasks := syncutil.NewTaskGroup()
		m := New(catalog.Record{}, Config{Journal: new(memorylog.Log).OpenJournal(), Tasks: tasks, Write: func(record catalog.Record) error {
			if writeCount.Add(1); isDiskFull.Load() {
				return syscall.ENOSPC
			}
			savedTitle.Store(record.Title)
			return nil
		}})
		isDiskFull.Store(true)
		for i := range 100 {
			m.SetManualTitle(strconv.Itoa(i), "")
		}
		synctest.Sleep(10 * saveRetryInterval)
		testutil.ExpectEqual(t, "writes", writeCount.Load(), 110)
		testutil.ExpectEqual(t, "failed", m.HasSaveFailed(), true)

		isDiskFull.Store(false)
		tasks.Wait()
		testutil.ExpectEqual(t, "saved title", savedTitle.Load(), any("99"))
		testutil.ExpectEqual(t, "failed", m.HasSaveFailed(), false)
	})
}

func TestAgentDoesNotReplaceAManualTitle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New(catalog.Record{}, Config{Journal: new(memorylog.Log).OpenJournal(), Tasks: syncutil.NewTaskGroup(), Write: func(catalog.Record) error { return nil }})
		m.SetManualTitle("manual", "")
		m.SetAutomaticTitle("automatic")
		testutil.ExpectEqual(t, "title", m.Record().Title, "manual")
		m.SetManualTitle("", "")
		m.SetAutomaticTitle("automatic")
		testutil.ExpectEqual(t, "title after the manual title is removed", m.Record().Title, "automatic")
	})
}
