package operation

import (
	"context"
	"iter"
	"slices"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
)

// Table is an immutable set of bindings.
type Table struct {
	bindings []Binding
	byMethod map[string]Binding
}

// NewTable returns a table of the given bindings.
func NewTable(bindings ...Binding) *Table {
	table := &Table{bindings: bindings, byMethod: make(map[string]Binding, len(bindings))}
	for _, binding := range bindings {
		table.byMethod[binding.Method] = binding
	}
	return table
}

// All returns the bindings in the order given to NewTable.
func (t *Table) All() iter.Seq[Binding] { return slices.Values(t.bindings) }

// FindByMethod returns the binding with the given JSON-RPC method name.
func (t *Table) FindByMethod(method string) (binding Binding, found bool) {
	binding, found = t.byMethod[method]
	return binding, found
}

// Call invokes op, which must be in the table.
func (t *Table) Call[P, R any](ctx context.Context, op wire.Op[P, R], params *P) (*R, error) {
	return t.byMethod[op.Method].Call[R](ctx, params)
}
