package access

import (
	"encoding/json/v2"
	"fmt"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/bearer"
)

// MaxFileBytes limits a grants file.
const MaxFileBytes = 1 << 20

// EncodeGrants returns the content of a grants file, which does not depend on the order of grants.
func EncodeGrants(grants []Grant) string {
	if len(grants) == 0 {
		return ""
	}
	return string(wire.MustMarshal(slices.SortedFunc(slices.Values(grants), func(a, b Grant) int { return strings.Compare(a.ID, b.ID) })))
}

// ParseGrants returns the grants of a file, or none and an error if any of them is invalid.
// It ignores unknown members, because the operator can be newer than the daemon.
func ParseGrants(content string) (grants []Grant, err error) {
	if len(content) > MaxFileBytes {
		return nil, fmt.Errorf("the file exceeds the limit of %d bytes", MaxFileBytes)
	}
	if content = bearer.ParseToken(content); content == "" {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(content), &grants); err != nil {
		return nil, fmt.Errorf("expected a JSON array of grants: %w", err)
	}
	isUsed := make(map[string]bool, len(grants))
	for index, grant := range grants {
		if err := grant.Validate(); err != nil {
			return nil, fmt.Errorf("the grant at index %d: %w", index, err)
		}
		if isUsed[grant.ID] {
			return nil, fmt.Errorf("the grant at index %d: id %q is not unique", index, grant.ID)
		}
		isUsed[grant.ID] = true
	}
	return grants, nil
}

// ComputeDigest returns the wire.Activity.GrantsDigest of a daemon that has loaded content.
func ComputeDigest(content string) string { return bearer.HashToken(bearer.ParseToken(content)) }
