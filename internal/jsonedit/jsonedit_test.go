package jsonedit

import (
	"bytes"
	"encoding/json/jsontext"
	"testing"
)

func TestEditsPreserveAllOtherBytes(t *testing.T) {
	shout := Strings(func(text string) (string, bool) { return text + "!", text != "skip" })
	for _, test := range []struct{ actual, expected string }{
		{string(Delete([]byte(`{"a":1, "b" : 12345678901234567890.0}`), "a")), `{ "b" : 12345678901234567890.0}`},
		{string(Delete([]byte(`{"a":"\ud83d","m":{"q":{"c":1}},"z":{}}`), "m", "q", "c")), `{"a":"\ud83d","z":{}}`},
		{string(Delete([]byte(`{"m":{"own":1,"q":{"c":1}}}`), "m", "q", "c")), `{"m":{"own":1}}`},
		{string(Delete([]byte(`{"m":{"q":1}}`), "m", "q")), `{}`},
		{string(Delete([]byte(`{"m":{}}`), "m", "q")), `{"m":{}}`},
		{string(Delete([]byte(`[1]`), "m")), `[1]`},
		{string(Set(nil, []byte(`1`), "a", "b")), `{"a":{"b":1}}`},
		{string(Set([]byte(`{"a":null,"z":1e3}`), []byte(`1`), "a", "b")), `{"a":{"b":1},"z":1e3}`},
		{string(Set([]byte(`{"z":{} }`), []byte(`1`), "a")), `{"z":{},"a":1}`},
		{string(Edit([]byte(`{"l":[{"p":"x"},{"p":"skip"},{"p":1},2],"p":"y"}`), shout, "l", Each, "p")), `{"l":[{"p":"x!"},{"p":"skip"},{"p":1},2],"p":"y"}`},
		{String([]byte(`{"\u0061":{"b":"first","b":"l\u0061st"}}`), "a", "b"), "last"},
	} {
		if test.actual != test.expected {
			t.Errorf("actual  %s\nwant %s", test.actual, test.expected)
		}
	}
}

func FuzzEditsKeepJSONValid(f *testing.F) {
	for _, seed := range []string{`{}`, ` { "a" : { "b" : [1, {"a":2}] } , "c":null } `, `{"a":[{"b":1},{"b":2}]}`, `{"a":1,"a":{"b":2}}`, `[`} {
		f.Add([]byte(seed))
	}
	valid := func(value jsontext.Value) bool {
		return value.IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		same := Edit(data, func(value jsontext.Value) jsontext.Value { return value }, "a", "b")
		deleted, thinned := Delete(data, "a", "b"), Delete(data, "a", Each, "b")
		if !valid(data) {
			return
		}
		set := Set(data, []byte(`7`), "c")
		switch {
		case !bytes.Equal(same, data):
			t.Errorf("no change gave %s", same)
		case !valid(deleted) || !valid(thinned) || Get(deleted, "a", "b") != nil:
			t.Errorf("deleting gave %s and %s", deleted, thinned)
		case !valid(set) || jsontext.Value(data).Kind() == '{' && string(Get(set, "c")) != "7":
			t.Errorf("setting gave %s", set)
		}
	})
}
