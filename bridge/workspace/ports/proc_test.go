package ports

import (
	"fmt"
	"testing"

	"qwenworkspace.dev/qwen-workspaces/internal/testutil"
)

// sampleTable is from a little-endian machine.
const sampleTable = `  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:0BB8 00000000:0000 0A 00000000:00000000 00:00000000 00000000  1000        0 11 1 0000000000000000 100 0 0 10 0
   1: 0100007F:0BB8 0100007F:C350 01 00000000:00000000 00:00000000 00000000  1000        0 12 1 0000000000000000 20 4 30 10 -1
   0: 00000000000000000000000001000000:1435 00000000000000000000000000000000:0000 0A 00000000:00000000 00:00000000 00000000  1000        0 13 1
`

func TestOnlyListeningSocketsAreParsed(t *testing.T) {
	var actual []string
	for _, listener := range parseListeners(sampleTable) {
		actual = append(actual, listener.address.String()+" "+listener.inode)
	}
	testutil.ExpectEqual(t, "listeners", fmt.Sprint(actual), "[127.0.0.1:3000 11 [::1]:5173 13]")
}

func FuzzParseListeners(f *testing.F) {
	f.Add(sampleTable)
	f.Fuzz(func(t *testing.T, table string) {
		for _, listener := range parseListeners(table) {
			if !listener.address.IsValid() {
				t.Errorf("invalid address in %+v", listener)
			}
		}
	})
}
