package ports

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// stateListen is the kernel's TCP_LISTEN.
const stateListen = "0A"

// listener is a listening socket of this network namespace.
type listener struct {
	address netip.AddrPort
	inode   string
}

func readListeners() ([]listener, error) {
	ipv4Table, err := os.ReadFile("/proc/net/tcp")
	ipv6Table, _ := os.ReadFile("/proc/net/tcp6") // The file is absent if the kernel has no IPv6.
	return parseListeners(string(ipv4Table) + string(ipv6Table)), err
}

// parseListeners parses the format of /proc/net/tcp, whose columns 1, 3 and 9 are the local address, the state and the inode.
func parseListeners(table string) (listeners []listener) {
	for line := range strings.Lines(table) {
		columns := strings.Fields(line)
		if len(columns) < 10 || columns[3] != stateListen {
			continue
		}
		if address, isValid := parseAddress(columns[1]); isValid {
			listeners = append(listeners, listener{address, columns[9]})
		}
	}
	return listeners
}

// parseAddress parses ADDRESS:PORT in hexadecimal. The kernel prints the address as 32-bit words in host byte order.
func parseAddress(text string) (_ netip.AddrPort, isValid bool) {
	addressText, portText, _ := strings.Cut(text, ":")
	words, addressErr := hex.DecodeString(addressText)
	port, portErr := strconv.ParseUint(portText, 16, 16)
	if addressErr != nil || portErr != nil || len(words)%4 != 0 {
		return netip.AddrPort{}, false
	}
	for word := range slices.Chunk(words, 4) {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, isValid := netip.AddrFromSlice(words)
	return netip.AddrPortFrom(address, uint16(port)), isValid
}

// findProcessNames returns, by inode, the name of a process that holds each of listeners. It omits what it cannot read.
func findProcessNames(listeners []listener) map[string]string {
	names := map[string]string{}
	for _, listener := range listeners {
		names[listener.inode] = ""
	}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // The pattern is valid.
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		inode := strings.TrimSuffix(strings.TrimPrefix(target, "socket:["), "]")
		if name, isListener := names[inode]; isListener && name == "" {
			content, _ := os.ReadFile(filepath.Join(descriptor, "..", "..", "comm"))
			names[inode] = strings.ToValidUTF8(strings.TrimSpace(string(content)), "")
		}
	}
	return names
}
