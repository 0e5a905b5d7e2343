package workspace

import (
	"strings"
	"testing"
)

const notesHeading = "## Notes"

func FuzzANoteIsAddedAndNothingIsLost(f *testing.F) {
	for _, seed := range []string{"", "text", notesHeading + "\n- a\n\n## Next\n", "```\n" + notesHeading + "\n```\n", notesHeading + "\n~~~\n# open"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, memory string) {
		const note = "- \x00the note\x00"
		memory = strings.ReplaceAll(memory, "\x00", "")
		before, after, found := strings.Cut(appendNote(memory, notesHeading, note), note+"\n")
		added, kept := strings.CutPrefix(before+after, memory)
		if added = strings.TrimSpace(added); !found || !kept || added != "" && added != notesHeading || !strings.Contains(before, notesHeading) {
			t.Errorf("%q became %q, the note, and %q", memory, before, after)
		}
	})
}
