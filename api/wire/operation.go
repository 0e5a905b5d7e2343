package wire

import (
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Operation is one row of the table that drives REST, /acp, /capabilities,
// the Go client and the OpenAPI document.
type Operation struct {
	// Name identifies the operation in OpenAPI and in metrics.
	Name    string
	Summary string
	// Method is the JSON-RPC name.
	Method string
	// Route is the REST verb and path. Each {name} is a field of Params. The
	// other fields travel in the query of a GET or DELETE, else in the body.
	Route string
	// Status is the REST status of success; 200 if zero. A CreationResult overrides it.
	Status int
	// Role is the least privileged role that may call the operation.
	Role Role
	// Idempotency specifies whether a client may retry a call whose response was lost.
	Idempotency Idempotency
	// Features are the operation's tags in /capabilities.
	Features []string
	// QwenOnly operations are not advertised for another agent.
	QwenOnly bool
	// Reply is the stream on which a standard /acp client gets the answer.
	Reply ReplyStream
	// Ordered operations of one connection and session start in the order sent.
	Ordered bool
	// Setting marks an ordered change that a cancel does not wait for: the agent may be slow to apply it during a turn.
	Setting bool
	// Audit lists, by JSON name, the members of Params and Result that the operation's audit line includes.
	// None may hold a secret, or the content of a prompt or a file.
	Audit []string
	// AuditAtStart marks a long-lived operation, which also has an audit line before it runs, whatever its route.
	AuditAtStart bool

	Params, Result reflect.Type
}

// Idempotency specifies whether a call that may have run can be sent again.
type Idempotency int

// The zero value is invalid, so that every operation must declare one of these.
const (
	NotIdempotent Idempotency = iota + 1
	Idempotent
	// IdempotentWithKey operations have KeyedParams.
	IdempotentWithKey
)

// KeyedParams are params that can carry an id by which the daemon recognizes a retry.
type KeyedParams interface{ HasIdempotencyKey() bool }

// IsIdempotent reports whether a call with params may be retried after it may have run.
func (o *Operation) IsIdempotent(params any) bool {
	if keyed, ok := params.(KeyedParams); ok {
		return keyed.HasIdempotencyKey()
	}
	return o.Idempotency == Idempotent
}

// MutatingParams are params of a viewer's operation that can request a change.
type MutatingParams interface{ IsMutating() bool }

// GetRequiredRole returns the least privileged role that may call the operation with params.
func (o *Operation) GetRequiredRole(params any) Role {
	if mutating, ok := params.(MutatingParams); ok && mutating.IsMutating() {
		return RoleDeveloper
	}
	return o.Role
}

// IsAudited reports whether a permitted call with params has an audit line. Only reads have none.
func (o *Operation) IsAudited(params any) bool {
	return o.AuditAtStart || o.GetRequiredRole(params) != RoleViewer && o.Verb() != http.MethodGet
}

// CreationResult is a result whose REST status is 201 if IsCreated is true, and 200 otherwise.
type CreationResult interface{ IsCreated() bool }

// ReplyStream names one of the streams of a Streamable HTTP connection.
type ReplyStream int

// The streams that a reply can take.
const (
	OnConnection ReplyStream = iota
	OnSession
	// OnSessionIfOpen falls back to the connection's stream.
	OnSessionIfOpen
)

// Op is an Operation with its payload types.
type Op[P, R any] struct{ *Operation }

// None is the payload of an operation that takes or returns nothing.
type None struct{}

var table []*Operation

func defineOperation[P, R any](op Operation) Op[P, R] {
	op.Params, op.Result = reflect.TypeFor[P](), reflect.TypeFor[R]()
	if op.Status == 0 {
		op.Status = http.StatusOK
	}
	table = append(table, &op)
	return Op[P, R]{&op}
}

// Operations returns the table.
func Operations() []*Operation { return slices.Clone(table) }

// Verb returns the HTTP method of the operation's route.
func (o *Operation) Verb() string {
	verb, _, _ := strings.Cut(o.Route, " ")
	return verb
}

// Path returns the path pattern of the operation's route.
func (o *Operation) Path() string {
	_, path, _ := strings.Cut(o.Route, " ")
	return path
}

// ParamLocation is where REST carries a field of an operation's params.
type ParamLocation string

// The locations, named as in OpenAPI.
const (
	InPath  ParamLocation = "path"
	InQuery ParamLocation = "query"
	InBody  ParamLocation = "body"
)

// Field is one member of an operation's params.
type Field struct {
	// Name is the field's name in JSON, in a path and in a query.
	Name string
	In   ParamLocation
	// Required fields may not have their zero value; where that is a valid
	// value, the field is a pointer.
	Required bool
	// Index is the argument for reflect.Value.FieldByIndex.
	Index []int
	Type  reflect.Type
}

var fieldCache sync.Map

// Fields describes the operation's params. The result is shared: do not change it.
func (o *Operation) Fields() []Field {
	if known, ok := fieldCache.Load(o); ok {
		return known.([]Field)
	}
	var fields []Field
	for _, member := range reflect.VisibleFields(o.Params) {
		name, options, _ := strings.Cut(member.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		field := Field{Name: name, In: InBody, Required: !strings.Contains(options, "omit"), Index: member.Index, Type: member.Type}
		switch {
		case strings.Contains(o.Route, "{"+name+"}"):
			field.In = InPath
		case o.Verb() == http.MethodGet, o.Verb() == http.MethodDelete, member.Tag.Get("in") == string(InQuery):
			field.In = InQuery
		}
		fields = append(fields, field)
	}
	fieldCache.Store(o, fields)
	return fields
}
