package catalog

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// SortKey is a position in the list of sessions, which is ordered by descending UpdatedAt and then by ID.
type SortKey struct {
	UpdatedAt time.Time
	ID        string
}

func (k SortKey) compare(other SortKey) int {
	return cmp.Or(other.UpdatedAt.Compare(k.UpdatedAt), cmp.Compare(k.ID, other.ID))
}

// Query selects a page of the list.
type Query struct {
	// After, unless nil, is the key of the last record of the previous page.
	After *SortKey
	// Search, unless empty, is a case-insensitive substring of the record's display name, or its whole id.
	Search string
	// Closed, unless nil, must equal the record's.
	Closed *bool
	Limit  int
}

// index holds records in list order. It is not safe for concurrent use.
type index struct {
	byID   map[string]*indexEntry
	sorted []*indexEntry
}

type indexEntry struct {
	record        Record
	lowercaseName string
}

func newIndexEntry(record Record) *indexEntry {
	return &indexEntry{record: record.trimForListing(), lowercaseName: strings.ToLower(record.DisplayName())}
}

func compareEntries(x, y *indexEntry) int { return x.record.SortKey().compare(y.record.SortKey()) }

func (x *index) findPosition(key SortKey) (position int, found bool) {
	return slices.BinarySearchFunc(x.sorted, key, func(entry *indexEntry, key SortKey) int { return entry.record.SortKey().compare(key) })
}

func (x *index) putRecord(record Record) {
	x.removeRecord(record.ID)
	entry := newIndexEntry(record)
	position, _ := x.findPosition(record.SortKey())
	x.byID[record.ID], x.sorted = entry, slices.Insert(x.sorted, position, entry)
}

// addMissing adds the records whose ids are not in the index, and sorts once.
func (x *index) addMissing(records []Record) {
	for _, record := range records {
		if x.byID[record.ID] == nil {
			entry := newIndexEntry(record)
			x.byID[record.ID], x.sorted = entry, append(x.sorted, entry)
		}
	}
	slices.SortFunc(x.sorted, compareEntries)
}

func (x *index) removeRecord(id string) {
	if entry := x.byID[id]; entry != nil {
		position, _ := x.findPosition(entry.record.SortKey())
		x.sorted = slices.Delete(x.sorted, position, position+1)
		delete(x.byID, id)
	}
}

// listPage returns the records that query selects. Each record in overrides replaces the indexed
// record with its id. Without a filter, the cost does not depend on the size of the index.
func (x *index) listPage(query Query, overrides []Record) []Record {
	search := strings.ToLower(query.Search)
	isSelected := func(entry *indexEntry) bool {
		return (query.After == nil || entry.record.SortKey().compare(*query.After) > 0) &&
			(query.Closed == nil || *query.Closed == entry.record.Closed) &&
			(strings.Contains(entry.lowercaseName, search) || entry.record.ID == search)
	}
	start := 0
	if query.After != nil {
		start, _ = x.findPosition(*query.After)
	}
	isOverridden := make(map[string]bool, len(overrides))
	var selected []*indexEntry
	for _, record := range overrides {
		isOverridden[record.ID] = true
		if entry := newIndexEntry(record); x.byID[record.ID] != nil && isSelected(entry) {
			selected = append(selected, entry)
		}
	}
	maxCount := len(selected) + query.Limit
	for _, entry := range x.sorted[start:] {
		if len(selected) == maxCount {
			break
		}
		if isSelected(entry) && !isOverridden[entry.record.ID] {
			selected = append(selected, entry)
		}
	}
	slices.SortFunc(selected, compareEntries)
	page := make([]Record, min(query.Limit, len(selected)))
	for i := range page {
		page[i] = selected[i].record
	}
	return page
}
