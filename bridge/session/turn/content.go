package turn

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"
	"strings"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/bridge/agent"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonrpc"
	"qwenworkspace.dev/qwen-workspaces/internal/memlimit"
)

const (
	// maxTextBytes limits the text that events show of a queued prompt.
	maxTextBytes           = 64 << 10
	maxCanonicalBlockBytes = 1 << 20
	digestBytes            = 16
)

// content is the body of a prompt. It may be large, so it is copied only into
// the log and into the request to the agent, and then released.
type content struct {
	blocks []jsontext.Value
	// text is the first maxTextBytes of the blocks' text.
	text string
	// unknown and unknownMeta are the members of the params and of their _meta that are passed to the agent unchanged.
	unknown, unknownMeta wire.Object
	reservation          memlimit.Reservation
}

// textPrefix is a JSON string of which only the first maxTextBytes are decoded.
type textPrefix []byte

// UnmarshalJSONFrom implements json.UnmarshalerFrom.
func (t *textPrefix) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if dec.PeekKind() != '"' {
		return json.UnmarshalDecode(dec, new(string)) // Accepts null.
	}
	quoted, err := dec.ReadValue()
	*t, _ = jsontext.AppendUnquote(nil, quoted[:min(len(quoted), maxTextBytes)]) // The only possible error is the truncation.
	return err
}

func parseContent(params *wire.PromptParams, reservation memlimit.Reservation) (content, error) {
	c := content{blocks: params.Prompt, unknown: params.Unknown, unknownMeta: params.Meta.Unknown, reservation: reservation}
	if len(c.blocks) == 0 {
		return c, wire.Errorf(wire.CodeInvalidParams, "prompt must hold at least one content block").With("field", "prompt")
	}
	var text []byte
	for i, rawBlock := range c.blocks {
		var block struct {
			Type string     `json:"type"`
			Text textPrefix `json:"text"`
		}
		if wire.Unmarshal(rawBlock, &block) != nil || block.Type == "" {
			return c, wire.Errorf(wire.CodeInvalidParams, `prompt.%d must be a content block, such as {"type":"text","text":"..."}`, i).With("field", "prompt")
		}
		c.blocks[i] = jsonrpc.Normalize(rawBlock)
		text = append(text, block.Text[:min(len(block.Text), maxTextBytes-len(text))]...)
	}
	c.text = strings.ToValidUTF8(string(text), "")
	return c, nil
}

// reserveMemory charges the content's size to the memory budget.
func (c *content) reserveMemory() error {
	size := 0
	for _, members := range []wire.Object{c.unknown, c.unknownMeta} {
		for name, value := range members {
			size += len(name) + len(value)
		}
	}
	for _, block := range c.blocks {
		size += len(block)
	}
	return c.reservation.Grow(size)
}

func (c *content) releaseMemory() {
	c.reservation.Release()
	*c = content{}
}

// computeDigest identifies the blocks. The order of members, whitespace and escapes
// do not matter, except in a block that is too large to be copied cheaply.
func (c *content) computeDigest() string {
	hash := sha256.New()
	for _, block := range c.blocks {
		if len(block) <= maxCanonicalBlockBytes {
			block = block.Clone()
			_ = block.Canonicalize() // On an error the block is unchanged.
		}
		hash.Write(block)
	}
	return base64.RawURLEncoding.EncodeToString(hash.Sum(nil)[:digestBytes])
}

// buildRequest returns the session/prompt request, which takes over the content's memory reservation.
// preamble, if not nil, is a content block that precedes the prompt's blocks.
func (c *content) buildRequest(agentSessionID string, preamble jsontext.Value) agent.Request {
	var params struct {
		SessionID string      `json:"sessionId"`
		Meta      wire.Object `json:"_meta,omitempty"`
		Unknown   wire.Object `json:",embed"`
	}
	params.SessionID, params.Meta, params.Unknown = agentSessionID, c.unknownMeta, c.unknown
	object := jsonrpc.Normalize(wire.MustMarshal(params))
	fragments := slices.Grow([]jsontext.Value{object[:len(object)-1]}, 2*len(c.blocks)+1)
	separator, comma := jsontext.Value(`,"prompt":[`), jsontext.Value(",")
	if preamble != nil {
		fragments, separator = append(fragments, separator, preamble), comma
	}
	for _, block := range c.blocks {
		fragments, separator = append(fragments, separator, block), comma
	}
	return agent.Request{Method: wire.Prompt.Method, Params: append(fragments, jsontext.Value("]}")), Reservation: c.reservation.Transfer()}
}
