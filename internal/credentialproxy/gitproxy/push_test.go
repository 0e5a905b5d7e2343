package gitproxy

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

var (
	zeroID   = strings.Repeat("0", 40)
	commitID = strings.Repeat("a", 40)
	// createCommand is followed by a ref.
	createCommand = zeroID + " " + commitID + " "
)

func encodePackets(lines ...string) (encoded []byte) {
	for _, line := range lines {
		encoded = appendPacket(encoded, line)
	}
	return append(encoded, flushPacket...)
}

func TestPolicyAdmitsOnlyUpdatesOfMatchingBranches(t *testing.T) {
	policy := PushPolicy{Branches: []string{"qwen/*", "v1.x", "*-draft"}}
	for command, expected := range map[string]bool{
		createCommand + "refs/heads/qwen/a":                                            true,
		createCommand + "refs/heads/qwen/a/ü\x00 report-status\n":                      true,
		createCommand + "refs/heads/v1.x":                                              true,
		createCommand + "refs/heads/a-draft":                                           true,
		strings.Repeat("0", 64) + " " + strings.Repeat("a", 64) + " refs/heads/qwen/a": true,
		createCommand + "refs/heads/v1ax":                                              false,
		createCommand + "refs/heads/main":                                              false,
		createCommand + "refs/heads/not/qwen/a":                                        false,
		createCommand + "refs/heads/a-draft2":                                          false,
		createCommand + "refs/tags/qwen/a":                                             false,
		createCommand + "refs/for/main/a-draft":                                        false,
		createCommand + "qwen/a":                                                       false,
		commitID + " " + zeroID + " refs/heads/qwen/a":                                 false,
		createCommand + "refs/heads/qwen/a\x00 report-status push-options":             false,
	} {
		push := testutil.Must(readPushRequest(bytes.NewReader(encodePackets("shallow "+commitID+"\n", command))))
		testutil.ExpectEqual(t, command, policy.findRejections(push) == nil, expected)
	}
}

func TestMalformedPushIsRejected(t *testing.T) {
	validCommand := createCommand + "refs/heads/qwen/a"
	for name, body := range map[string][]byte{
		"truncated":              appendPacket(nil, validCommand),
		"delimiter packet":       []byte("0001"),
		"signed length":          []byte("+005a0000"),
		"oversized packet":       []byte("ffff"),
		"empty packet":           encodePackets(""),
		"signed push":            encodePackets("push-cert\x00report-status"),
		"parent segment":         encodePackets(createCommand + "refs/heads/qwen/../main"),
		"two commands in a line": encodePackets(validCommand + "\n" + createCommand + "refs/heads/main"),
		"late capabilities":      encodePackets(validCommand, validCommand+"\x00push-options"),
		"mixed hash lengths":     encodePackets(zeroID + " " + zeroID + strings.Repeat("a", 24) + " refs/heads/qwen/a"),
		"too many commands":      append(bytes.Repeat(appendPacket(nil, validCommand), 20_000), flushPacket...),
	} {
		if _, err := readPushRequest(bytes.NewReader(body)); err == nil {
			t.Errorf("%s: the request was accepted", name)
		}
	}
}

func FuzzPacketRoundTrip(f *testing.F) {
	f.Add([]byte("0009hello00040000rest"))
	f.Add([]byte("000Ahello!0001"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var copied bytes.Buffer
		source := bytes.NewReader(input)
		if copyUntilFlush(&copied, source) != nil {
			return
		}
		// Only the letter case of a length may differ.
		if consumed := input[:len(input)-source.Len()]; !bytes.Equal(bytes.ToLower(copied.Bytes()), bytes.ToLower(consumed)) || !bytes.HasSuffix(consumed, []byte(flushPacket)) {
			t.Errorf("copied %q after reading %q", &copied, consumed)
		}
	})
}

// parseRefsAsGit returns the refs that git-receive-pack would update, with its lenient parser.
func parseRefsAsGit(encoded []byte) (refs []string) {
	source := bytes.NewReader(encoded)
	for payload, _ := readPacket(source); payload != nil; payload, _ = readPacket(source) {
		line, _, _ := strings.Cut(strings.TrimSuffix(string(payload), "\n"), "\x00")
		if fields := strings.SplitN(line, " ", 3); fields[0] != "shallow" {
			refs = append(refs, fields[len(fields)-1])
		}
	}
	return refs
}

func FuzzAdmittedPushUpdatesOnlyMatchingBranches(f *testing.F) {
	f.Add(append(encodePackets("shallow "+commitID, createCommand+"refs/heads/qwen/a\x00side-band-64k", createCommand+"refs/heads/qwen/b\n"), "PACK"...))
	f.Add(encodePackets(createCommand + "refs/heads/main\x00report-status side-band-64k"))
	f.Fuzz(func(t *testing.T, body []byte) {
		source := bytes.NewReader(body)
		push, err := readPushRequest(source)
		if err != nil {
			return
		}
		testutil.ExpectEqual(t, "forwarded length", len(push.encoded)+source.Len(), len(body))
		if reasons := (PushPolicy{Branches: []string{"qwen/*"}}).findRejections(push); reasons != nil {
			testutil.RequireNoError(t, copyUntilFlush(io.Discard, bytes.NewReader(push.encodeRejection(reasons))))
			return
		}
		for _, ref := range parseRefsAsGit(push.encoded) {
			if !strings.HasPrefix(ref, "refs/heads/qwen/") || strings.Contains(ref, "..") {
				t.Errorf("an update of %q was admitted", ref)
			}
		}
	})
}
