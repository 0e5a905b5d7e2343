package termescape

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestOnlyControlCharactersAreEscaped(t *testing.T) {
	for text, expected := range map[string]string{
		"a\tb\nc 漢字 👩‍💻":          "a\tb\nc 漢字 👩‍💻",
		"dos\r\nline":             "dos\nline",
		"\x1b[2J\x1b]52;c;aGk=\a": `\u001b[2J\u001b]52;c;aGk=\u0007`,
		"rm -rf /\rls\b\x7f":      `rm -rf /\u000dls\u0008\u007f`,
		"\u009b31m \x9b":          "\\u009b31m \ufffd",
		"a\u202eb\u2066":          `a\u202eb\u2066`,
	} {
		if actual := EscapeText(text); actual != expected {
			t.Errorf("EscapeText(%q) = %q, expected %q", text, actual, expected)
		}
	}
	if actual := EscapeLine(" a\n\tb \x1b"); actual != `a b \u001b` {
		t.Errorf("EscapeLine = %q", actual)
	}
}

func FuzzOutputHasNoControlCharacter(f *testing.F) {
	f.Add("漢\r\n\x1b[0m\u009b\n\xc2", 1)
	f.Fuzz(func(t *testing.T, text string, splitIndex int) {
		safe := EscapeText(text)
		if !utf8.ValidString(safe) || strings.ContainsFunc(safe, needsEscape) {
			t.Fatalf("EscapeText(%q) = %q", text, safe)
		}

		var streamed strings.Builder
		w := NewWriter(&streamed)
		splitIndex = int(uint(splitIndex) % uint(len(text)+1))
		_, _ = w.Write([]byte(text[:splitIndex]))
		_, _ = w.Write([]byte(text[splitIndex:]))
		if w.Close(); streamed.String() != safe {
			t.Errorf("%q split at %d was written as %q, expected %q", text, splitIndex, streamed.String(), safe)
		}

		encoded, _ := json.Marshal(text)
		var decoded string
		if err := json.Unmarshal([]byte(EscapeText(string(encoded))), &decoded); err != nil || utf8.ValidString(text) && decoded != text {
			t.Errorf("as JSON, %q became %q (%v)", text, decoded, err)
		}
	})
}
