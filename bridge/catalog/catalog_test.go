package catalog

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

func formatID(number int) string { return fmt.Sprintf("00000000-0000-4000-8000-%012d", number) }

func newRandomRecord(random *rand.Rand, number int) Record {
	return Record{ID: formatID(number), UpdatedAt: time.UnixMilli(random.Int64N(20)), Title: []string{"Été", "cart", ""}[random.IntN(3)], Preview: "Fix the CART", Closed: random.IntN(2) == 0}
}

func TestPagesEqualSortedAndFilteredRecords(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		x, current := index{byID: map[string]*indexEntry{}}, map[string]Record{}
		for range 60 {
			if record := newRandomRecord(random, random.IntN(30)); random.IntN(4) == 0 {
				x.removeRecord(record.ID)
				delete(current, record.ID)
			} else {
				x.putRecord(record)
				current[record.ID] = record
			}
		}
		var overrides []Record
		for _, number := range random.Perm(30)[:5] {
			record := newRandomRecord(random, number)
			if _, isIndexed := current[record.ID]; isIndexed {
				current[record.ID] = record
			}
			overrides = append(overrides, record)
		}
		query := Query{Search: []string{"", "éTÉ", "Cart", formatID(7)}[random.IntN(4)], Closed: []*bool{nil, new(true), new(false)}[random.IntN(3)], Limit: 1 + random.IntN(5)}

		expected := slices.SortedFunc(maps.Values(current), func(a, b Record) int { return a.SortKey().compare(b.SortKey()) })
		expected = slices.DeleteFunc(expected, func(r Record) bool {
			isMatch := r.ID == query.Search || strings.Contains(strings.ToUpper(r.DisplayName()), strings.ToUpper(query.Search))
			return !isMatch || query.Closed != nil && *query.Closed != r.Closed
		})
		var actual []Record
		for page := x.listPage(query, overrides); len(page) > 0; page = x.listPage(query, overrides) {
			actual, query.After = append(actual, page...), new(page[len(page)-1].SortKey())
		}
		if !slices.EqualFunc(actual, expected, func(a, b Record) bool { return a.SortKey() == b.SortKey() }) {
			t.Fatalf("seed %d: pages = %v, expected %v", seed, actual, expected)
		}
	}
}

func TestUnusableRecordsAreListedAndCanBeRemoved(t *testing.T) {
	logTime := time.UnixMilli(5000).UTC()
	c := New(t.TempDir(), func(string) time.Time { return logTime })
	files := []struct {
		content                 string
		isDamaged, isUnreadable bool
	}{
		{content: `{"version":1,"id":"` + formatID(0) + `","createdAt":"1970-01-01T00:00:01Z"}`}, // It has no updatedAt.
		{content: ``, isDamaged: true},
		{content: `{"version":1,"id":`, isDamaged: true},
		{content: `{"version":1,"id":"` + formatID(0) + `"}`, isDamaged: true},
		{content: `{"version":2}`, isDamaged: true, isUnreadable: true},
	}
	for i, file := range files {
		testutil.WriteFile(t, c.getRecordPath(formatID(i)), file.content)
	}
	listed := testutil.Must(c.List(Query{Limit: 10}, nil))
	testutil.ExpectEqual(t, "listed records", len(listed), len(files))
	for i, record := range listed {
		testutil.ExpectEqual(t, "sort key", record.SortKey(), SortKey{logTime, formatID(i)})
		testutil.ExpectEqual(t, "damaged", record.IsDamaged, files[i].isDamaged)
		testutil.ExpectEqual(t, "unreadable", wire.HasCode(testutil.GetError(c.Read(record.ID)), wire.CodeSessionNotRestorable), files[i].isUnreadable)
		testutil.RequireNoError(t, c.Remove(record.ID))
	}
	testutil.ExpectEqual(t, "records after removal", len(testutil.Must(c.List(Query{Limit: 10}, nil))), 0)
	testutil.ExpectEqual(t, "directories after removal", len(testutil.Must(os.ReadDir(c.dir))), 0)
}

func BenchmarkListPage(b *testing.B) {
	for _, sessionCount := range []int{500, 5000} {
		x, random := index{byID: map[string]*indexEntry{}}, rand.New(rand.NewPCG(1, 0))
		for number := range sessionCount {
			x.putRecord(newRandomRecord(random, number))
		}
		for _, search := range []string{"", "no match"} {
			b.Run(fmt.Sprintf("sessions=%d/search=%q", sessionCount, search), func(b *testing.B) {
				for b.Loop() {
					x.listPage(Query{Search: search, Limit: 21}, nil)
				}
			})
		}
	}
}
