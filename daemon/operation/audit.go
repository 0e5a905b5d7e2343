package operation

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/audit"
)

// runAudited runs an authorized operation, and writes its audit lines.
func (b Binding) runAudited(ctx context.Context, params any) (any, error) {
	record := audit.Record{Caller: wire.CallerFrom(ctx), Action: b.Name}
	details := new(audit.Details)
	addAuditDetails(details, b.Operation, params)
	if b.AuditAtStart {
		record.Outcome, record.Details = audit.Started, details.Snapshot()
		audit.Write(ctx, record)
	}
	result, err := b.run(audit.WithDetails(ctx, details), params)
	if err == nil {
		addAuditDetails(details, b.Operation, result)
	}
	record.Details = details.Snapshot()
	audit.Write(ctx, record.WithResult(err))
	return result, err
}

// addAuditDetails adds the session of payload, which is op's params or result, and the members that op lists.
func addAuditDetails(details *audit.Details, op *wire.Operation, payload any) {
	if sessionID := getSessionID(payload); sessionID != "" {
		details.Add("session", fmt.Sprintf("%.64s", sessionID))
	}
	for _, name := range op.Audit {
		if value := findMember(payload, name); value != nil {
			details.Add(name, value)
		}
	}
}

// getSessionID returns the session of params, of a result, or of a jsonrpc.Frame.
func getSessionID(payload any) string {
	sessionID, _ := cmp.Or(findMember(payload, "sessionId"), findMember(payload, "SessionID")).(string)
	return sessionID
}

// findMember returns the member of the struct that payload points to with the given JSON name, or nil if it is absent or zero.
func findMember(payload any, name string) any {
	object := reflect.Indirect(reflect.ValueOf(payload))
	if object.Kind() != reflect.Struct {
		return nil
	}
	index, found := getMemberIndexes(object.Type())[name]
	if !found {
		return nil
	}
	value, err := object.FieldByIndexErr(index)
	if err != nil || value.IsZero() {
		return nil
	}
	return reflect.Indirect(value).Interface()
}

var memberIndexCache sync.Map

// getMemberIndexes returns the field index of each JSON member of a struct type. The result is read-only.
func getMemberIndexes(structType reflect.Type) map[string][]int {
	if cached, found := memberIndexCache.Load(structType); found {
		return cached.(map[string][]int)
	}
	indexes := map[string][]int{}
	for _, field := range reflect.VisibleFields(structType) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); field.IsExported() {
			indexes[cmp.Or(name, field.Name)] = field.Index
		}
	}
	memberIndexCache.Store(structType, indexes)
	return indexes
}
