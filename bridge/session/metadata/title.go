package metadata

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/catalog"
	"qwenworkspace.dev/qwen-workspaces/bridge/session/journal"
)

// Lengths, in characters.
const (
	MaxTitleLength = 200
	previewLength  = 80
)

// Values of catalog.Record.TitleSource.
const (
	titleSourceManual = "manual"
	titleSourceAuto   = "auto"
)

// ValidateTitle rejects a title that is too long or contains a control character.
func ValidateTitle(title string) error {
	if utf8.RuneCountInString(title) > MaxTitleLength || strings.ContainsFunc(title, unicode.IsControl) {
		return wire.Errorf(wire.CodeInvalidMetadata, "displayName must be at most %d characters, none of them a control character", MaxTitleLength).
			With("field", "displayName")
	}
	return nil
}

// SetManualTitle sets and saves a title that the client originator chose. An empty title lets the agent choose again.
func (m *Metadata) SetManualTitle(title, originator string) {
	source := titleSourceManual
	if title == "" {
		source = ""
	}
	m.Update(func(record *catalog.Record) bool { return m.setTitle(record, title, source, originator) })
	m.Save()
}

// SetAutomaticTitle sets a title that the agent generated, unless a client has chosen a title.
func (m *Metadata) SetAutomaticTitle(title string) {
	if title == "" || ValidateTitle(title) != nil {
		return
	}
	if m.Update(func(record *catalog.Record) bool {
		return record.TitleSource != titleSourceManual && m.setTitle(record, title, titleSourceAuto, "")
	}) {
		m.SaveInBackground()
	}
}

func (m *Metadata) setTitle(record *catalog.Record, title, source, originator string) (isChanged bool) {
	if record.Title == title && record.TitleSource == source {
		return false
	}
	record.Title, record.TitleSource = title, source
	payload := wire.SessionMetadata{SessionID: record.ID, DisplayName: title, TitleSource: source}
	m.config.Journal.Append(journal.NewEvent(wire.EventMetadataUpdated, payload, "", originator))
	return true
}

// SetPreviewIfEmpty stores the start of the session's first prompt, as one line.
func (m *Metadata) SetPreviewIfEmpty(promptText string) {
	if m.Update(func(record *catalog.Record) bool {
		if record.Preview != "" {
			return false
		}
		prefix := fmt.Sprintf("%.*s", previewLength, strings.TrimSpace(promptText))
		record.Preview = strings.Join(strings.FieldsFunc(prefix, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }), " ")
		return record.Preview != ""
	}) {
		m.SaveInBackground()
	}
}
