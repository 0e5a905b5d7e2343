package gitproxy

import (
	"fmt"
	"io"
	"strconv"
)

// The pkt-line format of gitprotocol-common(5): four hexadecimal digits give
// the length of the packet, including themselves.
const (
	packetHeaderBytes = 4
	maxPacketBytes    = 65520
	flushPacket       = "0000"
)

// readPacket reads exactly one packet from source. A flush packet has a nil payload.
func readPacket(source io.Reader) (payload []byte, err error) {
	var header [packetHeaderBytes]byte
	if _, err := io.ReadFull(source, header[:]); err != nil {
		return nil, err
	}
	if string(header[:]) == flushPacket {
		return nil, nil
	}
	length, err := strconv.ParseUint(string(header[:]), 16, 16)
	if err != nil || length < packetHeaderBytes || length > maxPacketBytes {
		return nil, fmt.Errorf("invalid pkt-line length %q", header)
	}
	payload = make([]byte, length-packetHeaderBytes)
	_, err = io.ReadFull(source, payload)
	return payload, err
}

// appendPacket appends payload, which must fit in one packet, to buffer.
func appendPacket[T string | []byte](buffer []byte, payload T) []byte {
	return append(fmt.Appendf(buffer, "%04x", packetHeaderBytes+len(payload)), payload...)
}

// copyUntilFlush copies packets from source to destination, up to and including the first flush packet.
func copyUntilFlush(destination io.Writer, source io.Reader) error {
	for {
		payload, err := readPacket(source)
		if err != nil {
			return err
		}
		if payload == nil {
			_, err = io.WriteString(destination, flushPacket)
			return err
		}
		if _, err := destination.Write(appendPacket(nil, payload)); err != nil {
			return err
		}
	}
}
