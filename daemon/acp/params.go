package acp

import (
	"cmp"
	"context"
	"encoding/base64"
	"uuid"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/operation"
	"qwenworkspace.dev/qwen-workspaces/internal/access"
	"qwenworkspace.dev/qwen-workspaces/internal/jsonedit"
)

// maxConnectionIDLength bounds the work of parsing an id that a client presents.
const maxConnectionIDLength = 512

// connectionParams holds what initialize negotiated. Its JSON encoding is the id
// of an HTTP connection, which must stay readable across daemon versions.
type connectionParams struct {
	Nonce    string      `json:"n"`
	Dialect  dialectName `json:"p"`
	ClientID string      `json:"c"`
	Cursors  bool        `json:"k,omitzero"`
	// ForwardedPrefixes are the prefixes of the fs/* and terminal/* methods that the client serves.
	ForwardedPrefixes []string `json:"f,omitzero"`
	// SupportsForms and SupportsNotices are the client's capabilities elicitation.form and session.notices.
	SupportsForms   bool `json:"e,omitzero"`
	SupportsNotices bool `json:"o,omitzero"`
}

// negotiateParams derives the connection's params from those of initialize, for the caller of ctx.
func negotiateParams(ctx context.Context, initializeParams []byte) (_ connectionParams, err error) {
	var offer wire.InitializeParams
	if err := operation.Unmarshal(initializeParams, &offer); err != nil {
		return connectionParams{}, err
	}
	options, capabilities := offer.Meta.Qwen, offer.ClientCapabilities
	params := connectionParams{Nonce: uuid.New().String(), Dialect: selectDialect(&offer), Cursors: options.Cursors}
	params.SupportsForms = jsonedit.Get(capabilities.Unknown["elicitation"], "form").Kind() == '{'
	params.SupportsNotices = jsonedit.Get(capabilities.Unknown["session"], "notices").Kind() == '{'
	for prefix, isOffered := range map[string]bool{
		"fs/read_text_file":  capabilities.FS.ReadTextFile,
		"fs/write_text_file": capabilities.FS.WriteTextFile,
		"terminal/":          capabilities.Terminal,
	} {
		if options.Forward && isOffered {
			params.ForwardedPrefixes = append(params.ForwardedPrefixes, prefix)
		}
	}
	params.ClientID, err = operation.BindClientID(ctx, "clientId", cmp.Or(options.ClientID, "client_"+params.Nonce))
	return params, err
}

// encodeConnectionID returns an id from which parseConnectionID recovers p, so that
// a connection survives its expiry and a daemon restart. The id is not a
// credential: only the owner of p.ClientID can use it, and it grants nothing that initialize would not.
func (p connectionParams) encodeConnectionID() string {
	return base64.RawURLEncoding.EncodeToString(wire.MustMarshal(p))
}

func parseConnectionID(id string) (params connectionParams, ok bool) {
	if len(id) > maxConnectionIDLength {
		return params, false
	}
	data, err := base64.RawURLEncoding.DecodeString(id)
	if err != nil || wire.Unmarshal(data, &params) != nil {
		return params, false
	}
	name, _ := access.SplitClientID(params.ClientID)
	isValidClientID := params.ClientID != "" && wire.ValidateID(wire.CodeInvalidClientID, "clientId", name) == nil
	return params, isValidClientID && dialects[params.Dialect] != nil
}
