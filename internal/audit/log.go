package audit

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/redact"
)

const (
	// maxTextLength limits a detail's text, in characters.
	maxTextLength = 64 << 10
	// maxListLength limits a detail that is a list of strings.
	maxListLength = 100
)

// Options configures a Log.
type Options struct {
	Output io.Writer
	// Workspace is the workspace's name in each line.
	Workspace string
	// Secrets are removed from the details.
	Secrets []string
	// Logger reports lines that Output did not accept.
	Logger *slog.Logger
}

// Log writes audit lines without blocking its callers. Its methods may be called concurrently.
type Log struct {
	options Options
	output  *asyncWriter
	denials *denialLimiter
}

// line is the format of an audit line.
type line struct {
	Type      string    `json:"type"`
	Time      time.Time `json:"time"`
	Workspace string    `json:"workspace"`
	wire.Actor
	Role    wire.Role      `json:"role,omitzero"`
	Action  string         `json:"action"`
	Outcome Outcome        `json:"outcome"`
	Code    string         `json:"code,omitzero"`
	Details map[string]any `json:",embed"`
}

// NewLog returns a Log, which the caller must flush before the process exits.
func NewLog(options Options) *Log {
	l := &Log{options: options}
	l.output = &asyncWriter{output: options.Output, logger: options.Logger, encodeLoss: func(count int) []byte {
		return l.encodeLine(Record{Action: "lostLines", Outcome: Failed, Details: map[string]any{"count": count}})
	}}
	l.denials = &denialLimiter{reportOmitted: func(actor wire.Actor, count int) {
		l.output.enqueueLine(l.encodeLine(Record{Caller: wire.Caller{Actor: actor}, Action: "omittedDenials", Outcome: Denied, Details: map[string]any{"count": count}}))
	}}
	return l
}

type logKey struct{}

// WithLog returns a context in which Write writes to log.
func WithLog(ctx context.Context, log *Log) context.Context {
	return context.WithValue(ctx, logKey{}, log)
}

// Write writes record to the log of ctx, if it has one.
func Write(ctx context.Context, record Record) {
	log, _ := ctx.Value(logKey{}).(*Log)
	log.Write(record)
}

// Write writes record, unless l is nil.
func (l *Log) Write(record Record) {
	if l != nil && (record.Outcome != Denied || l.denials.countDenial(record.Caller.Actor)) {
		l.output.enqueueLine(l.encodeLine(record))
	}
}

// WriteDenial records that the caller of ctx was denied action with err, and returns err.
func WriteDenial(ctx context.Context, action string, err error, details map[string]any) error {
	Write(ctx, Record{Caller: wire.CallerFrom(ctx), Action: action, Outcome: Denied, Code: wire.AsError(err).Code, Details: details})
	return err
}

// Flush waits until every line has been written, or ctx ends.
func (l *Log) Flush(ctx context.Context) {
	l.denials.endWindow()
	l.output.writers.Wait(ctx)
}

func (l *Log) encodeLine(record Record) []byte {
	details := make(map[string]any, len(record.Details))
	for name, value := range record.Details {
		if value != "" {
			details[name] = l.sanitizeDetail(value)
		}
	}
	return append(wire.MustMarshal(line{
		Type: "audit", Time: time.Now().UTC(), Workspace: l.options.Workspace, Actor: record.Caller.Actor, Role: record.Caller.Role,
		Action: record.Action, Outcome: record.Outcome, Code: record.Code, Details: details,
	}), '\n')
}

// sanitizeDetail removes the secrets from a string or a list of strings, and bounds its size.
func (l *Log) sanitizeDetail(value any) any {
	switch value := value.(type) {
	case string:
		return l.sanitizeText(value, maxTextLength)
	case []string:
		items := make([]string, min(len(value), maxListLength))
		for i := range items {
			items[i] = l.sanitizeText(value[i], maxTextLength/len(items))
		}
		if omittedCount := len(value) - len(items); omittedCount > 0 {
			items = append(items, fmt.Sprintf("[%d more]", omittedCount))
		}
		return items
	}
	return value
}

func (l *Log) sanitizeText(text string, maxLength int) string {
	text = redact.Text(text, l.options.Secrets...)
	kept := fmt.Sprintf("%.*s", maxLength, text)
	if len(kept) < len(text) {
		kept += fmt.Sprintf(" [%d more bytes]", len(text)-len(kept))
	}
	return redact.MaskCommand(kept)
}
