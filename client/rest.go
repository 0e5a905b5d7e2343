package client

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/client/internal/transport"
	"qwenworkspace.dev/qwen-workspaces/internal/httpapi"
)

// restProtocol is stateless. A request for the capabilities serves as its handshake.
type restProtocol struct {
	peer         *transport.Peer
	capabilities wire.Capabilities
}

func dialREST(ctx context.Context, peer *transport.Peer, _ string) (protocol, error) {
	p := &restProtocol{peer: peer}
	return p, p.callOperation(wire.WithCaller(ctx, wire.Caller{}), wire.GetCapabilities.Operation, wire.None{}, &p.capabilities)
}

func (p *restProtocol) callOperation(ctx context.Context, op *wire.Operation, params, result any) error {
	path, body, err := p.buildRequest(op, params)
	if err != nil {
		return err
	}
	response, err := addClientIDHeader(ctx, p.peer).Do(ctx, op.Verb(), path, body)
	if err != nil {
		return err
	}
	return decodePayload(response, result)
}

// buildRequest distributes params over the path, the query and the body.
func (p *restProtocol) buildRequest(op *wire.Operation, params any) (path string, body []byte, err error) {
	members, err := encodeMembers(params)
	if err != nil {
		return "", nil, err
	}
	path, query := op.Path(), url.Values{}
	for _, field := range op.Fields() {
		if field.In == wire.InBody {
			continue
		}
		value, present := members[field.Name]
		delete(members, field.Name)
		text := string(value)
		if value.Kind() == '"' {
			_ = wire.Unmarshal(value, &text) // encodeMembers produced valid JSON.
		}
		if field.In == wire.InQuery {
			if present {
				query.Set(field.Name, text)
			}
			continue
		}
		if text == "" && field.Name == "workspaceCwd" {
			text = p.capabilities.WorkspaceCwd
		}
		if text == "" {
			return "", nil, newMissingFieldError(field.Name)
		}
		path = expandPathParam(path, field.Name, text)
	}
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	if verb := op.Verb(); verb != http.MethodGet && verb != http.MethodDelete {
		body = wire.MustMarshal(members)
	}
	return path, body, nil
}

func expandPathParam(pattern, name, value string) string {
	return strings.Replace(pattern, "{"+name+"}", url.PathEscape(value), 1)
}

func (p *restProtocol) openStream(ctx context.Context, sessionID string, options SubscribeOptions) (*eventStream, error) {
	heartbeatInterval := time.Duration(p.capabilities.Limits.HeartbeatMs) * time.Millisecond
	return openSSEStream(ctx, p.peer, expandPathParam(wire.PathEvents, "sessionId", sessionID), options, heartbeatInterval,
		func(data []byte) (*wire.Event, error) {
			event := new(wire.Event)
			return event, decodePayload(data, event)
		})
}

// openSSEStream subscribes with server-sent events. parseEvent returns nil for a message that is not an event.
func openSSEStream(ctx context.Context, peer *transport.Peer, path string, options SubscribeOptions, heartbeatInterval time.Duration,
	parseEvent func(data []byte) (*wire.Event, error),
) (*eventStream, error) {
	if options.Snapshot {
		path += "?snapshot=1"
	}
	source, err := addClientIDHeader(ctx, peer).OpenStream(ctx, path, options.Cursor, heartbeatInterval)
	if err != nil {
		return nil, err
	}
	start, _ := httpapi.ParseCursor(source.Header) // Without a valid cursor, the first event sets the position.
	readEvents := func(handle func(wire.Event) error) error {
		return source.ReadMessages(func(data []byte) error {
			event, err := parseEvent(data)
			if err != nil || event == nil {
				return err
			}
			return handle(*event)
		})
	}
	return &eventStream{start: start, epoch: source.Header.Get(wire.HeaderEventEpoch), readEvents: readEvents}, nil
}

func hasPromptKeyFeature(capabilities wire.Capabilities) bool {
	return slices.Contains(capabilities.Features, "prompt_idempotency")
}

func (p *restProtocol) supportsPromptKeys() bool { return hasPromptKeyFeature(p.capabilities) }
func (*restProtocol) isAlive() bool              { return true }
func (*restProtocol) close()                     {}
