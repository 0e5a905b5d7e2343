package qwen

import (
	"encoding/json/jsontext"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

const testTranscript = `{"uuid":"a","parentUuid":null}
{"uuid":"b","parentUuid":"a"}
{"uuid":"partial
{"uuid":"c","parentUuid":"b"}
`

func TestRecordChainMustBeComplete(t *testing.T) {
	for name, c := range map[string]struct {
		transcript string
		isValid    bool
	}{
		"with a partial write": {testTranscript, true},
		"empty":                {"", false},
		"without its end":      {strings.Split(testTranscript, `"c"`)[0], false},
		"without its start":    {testTranscript[1:], false},
		"with a later gap":     {testTranscript + `{"uuid":"e","parentUuid":"d"}`, false},
		"cyclic":               {strings.Replace(testTranscript, "null", `"c"`, 1), false},
	} {
		testutil.ExpectEqual(t, name, verifyRecordChain(strings.NewReader(c.transcript), "c") == nil, c.isValid)
	}
}

func TestTurnWithoutARecordDoesNotHideEarlierRecords(t *testing.T) {
	testutil.ExpectEqual(t, "record id", findLatestRecordID([]jsontext.Value{
		jsontext.Value(`{"stopReason":"cancelled"}`),
		jsontext.Value(`{"stopReason":"end_turn","_meta":{"qwen.branchPoint":{"assistantRecordUuid":"c"}}}`),
		jsontext.Value(`{"stopReason":"end_turn","_meta":{"qwen.branchPoint":{"assistantRecordUuid":"a"}}}`),
	}), "c")
}

func FuzzRecordChainSurvivesTrailingData(f *testing.F) {
	f.Add(`{"uuid":"d","parentUuid":"d"}`)
	f.Add("\x00\n\xff")
	f.Fuzz(func(t *testing.T, trailingData string) {
		// Only a further record can break the chain.
		if err := verifyRecordChain(strings.NewReader(testTranscript+trailingData), "c"); err != nil && !strings.Contains(trailingData, "{") {
			t.Errorf("error = %v", err)
		}
	})
}
