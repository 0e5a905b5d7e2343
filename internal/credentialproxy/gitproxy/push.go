package gitproxy

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/internal/lazyregexp"
)

const (
	// maxCommandBytes bounds the command list of a push, which is held in memory. It fits about 8,000 refs.
	maxCommandBytes = 1 << 20
	maxRefBytes     = 1024

	objectIDPattern = `([0-9a-f]{40}|[0-9a-f]{64})`
)

var (
	shallowPattern = lazyregexp.New(`^shallow ` + objectIDPattern + `$`)
	// The ref excludes the characters that git-check-ref-format(1) forbids.
	commandPattern = lazyregexp.New(`^` + objectIDPattern + ` ` + objectIDPattern + ` ([^\x00-\x20\x7f~^:?*\[\\]+)$`)
)

// refUpdate is one command of a push.
type refUpdate struct {
	ref        string
	isDeletion bool
}

// pushRequest is the part of a git-receive-pack request that precedes the pack; see gitprotocol-pack(5).
type pushRequest struct {
	updates      []refUpdate
	capabilities string
	// encoded holds the packets that were read.
	encoded []byte
}

// readPushRequest reads up to and including the flush packet that ends the commands. It
// accepts only the exact syntax that git sends, so no server can read different commands.
func readPushRequest(body io.Reader) (push pushRequest, err error) {
	for len(push.encoded) <= maxCommandBytes {
		payload, err := readPacket(body)
		if err != nil {
			return push, err
		}
		if payload == nil {
			push.encoded = append(push.encoded, flushPacket...)
			return push, nil
		}
		if err := push.parseLine(strings.TrimSuffix(string(payload), "\n")); err != nil {
			return push, err
		}
		push.encoded = appendPacket(push.encoded, payload)
	}
	return push, fmt.Errorf("the ref updates exceed %d bytes", maxCommandBytes)
}

func (p *pushRequest) parseLine(line string) error {
	if shallowPattern().MatchString(line) {
		return nil
	}
	if len(p.updates) == 0 {
		line, p.capabilities, _ = strings.Cut(line, "\x00")
	}
	if line == "push-cert" {
		return errors.New("a signed push needs spec.git.allowPush")
	}
	match := commandPattern().FindStringSubmatch(line)
	if match == nil || len(match[1]) != len(match[2]) || len(match[3]) > maxRefBytes ||
		strings.Contains(match[3], "/.") || strings.Contains(match[3], "..") || strings.Contains(match[3], "//") {
		return fmt.Errorf("invalid ref update %.200q", line)
	}
	p.updates = append(p.updates, refUpdate{ref: match[3], isDeletion: strings.Trim(match[2], "0") == ""})
	return nil
}

// encodeRejection returns the report-status response that rejects each update with the reason at its index.
func (p *pushRequest) encodeRejection(reasons []string) []byte {
	report := appendPacket(nil, "unpack ok\n")
	for index, update := range p.updates {
		report = appendPacket(report, fmt.Sprintf("ng %s %.1000s\n", update.ref, reasons[index]))
	}
	report = append(report, flushPacket...)
	if !slices.Contains(strings.Fields(p.capabilities), "side-band-64k") {
		return report
	}
	const dataBand = "\x01"
	var multiplexed []byte
	for chunk := range slices.Chunk(report, maxPacketBytes-packetHeaderBytes-len(dataBand)) {
		multiplexed = appendPacket(multiplexed, dataBand+string(chunk))
	}
	return append(multiplexed, flushPacket...)
}
