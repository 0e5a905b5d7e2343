package jsonrpc

import (
	"bytes"
	"strings"
	"testing"
)

func extractEnvelope(message string, chunkSize int) []byte {
	var envelope EnvelopeExtractor
	for ; message != ""; message = message[min(chunkSize, len(message)):] {
		_, _ = envelope.Write([]byte(message[:min(chunkSize, len(message))]))
	}
	return envelope.Bytes()
}

func TestExtractorKeepsEnvelopeMembersAtAnyPosition(t *testing.T) {
	long := strings.Repeat(`\"}]\\`, 50_000)
	message := `{"params": {"a":"` + long + `","b":["` + long + `",{}],"c":{"d":{"id":1}},"sessionId":"s\"1"},"method":"m","jsonrpc":"2.0","id":7}`
	const expected = `{"params":{"a":"","b":[],"c":{},"sessionId":"s\"1"},"method":"m","jsonrpc":"2.0","id":7}`
	if actual := extractEnvelope(message, 7); string(actual) != expected {
		t.Errorf("actual %.200s", actual)
	}
}

func FuzzEnvelopeExtractor(f *testing.F) {
	f.Add(`{"result":{"a":[1,"]"],"b":{"c":"\\"}},"id":"x","jsonrpc":"2.0"}`, uint8(3))
	f.Add(`{"jsonrpc":"2.0","method":"session/update","params":{"update":{},"sessionId":"s"}}`, uint8(0))
	f.Add(`]]}{"[`, uint8(1))
	f.Fuzz(func(t *testing.T, message string, chunkSize uint8) {
		envelope := extractEnvelope(message, int(chunkSize)+1)
		expected, err := new(Scanner).Scan([]byte(message))
		if err != nil || len(message) > maxEnvelopeStringBytes {
			return
		}
		actual, err := new(Scanner).Scan(envelope)
		if err != nil || !bytes.Equal(actual.ID, expected.ID) || actual.Method != expected.Method || actual.SessionID != expected.SessionID {
			t.Errorf("the envelope %s gave %+v, %v", envelope, actual, err)
		}
	})
}
