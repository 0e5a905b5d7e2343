package markdown

import (
	"bytes"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// Goldmark's running time grows with the product of a text's size and each of these
// counts. Markup past a limit is rendered as plain text.
const (
	maxDepth      = 32  // Of quotes, lists and list items around one another.
	maxDelimiters = 512 // Of inline punctuation in one paragraph, heading or cell.
	maxPipes      = 512 // Of escaped pipes in the tables of one text.
)

// depthLimitedParser keeps a container from opening deeper than maxDepth.
type depthLimitedParser struct{ parser.BlockParser }

func (s depthLimitedParser) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	depth := 0
	for node := parent; node != nil; node = node.Parent() {
		depth++
	}
	if depth > maxDepth {
		return nil, parser.NoChildren
	}
	return s.BlockParser.Open(parent, reader, pc)
}

// delimiterLimitParser runs before the other inline parsers, and once a block has had
// maxDelimiters, takes the rest of each line as text.
type delimiterLimitParser struct{}

type delimiterCount struct {
	block ast.Node
	marks int
}

var delimiterCountKey = parser.NewContextKey()

func (delimiterLimitParser) Trigger() []byte { return []byte("!()*<[]_`~") }

func (delimiterLimitParser) Parse(parent ast.Node, reader text.Reader, pc parser.Context) ast.Node {
	count := pc.ComputeIfAbsent(delimiterCountKey, func() any { return new(delimiterCount) }).(*delimiterCount)
	if count.block != parent {
		*count = delimiterCount{block: parent}
	}
	if count.marks++; count.marks <= maxDelimiters {
		return nil
	}
	_, rest := reader.PeekLine()
	rest = rest.TrimRightSpace(reader.Source())
	reader.Advance(rest.Len())
	return ast.NewTextSegment(rest)
}

// sizeLimitedTableTransformer skips a table past maxPipes, or a table that would have more
// cells than its source has bytes, since each short row is padded to the header's width.
type sizeLimitedTableTransformer struct{ parser.ParagraphTransformer }

var pipeCountKey = parser.NewContextKey()

func (d sizeLimitedTableTransformer) Transform(node *ast.Paragraph, reader text.Reader, pc parser.Context) {
	lines := node.Lines()
	pipes, _ := pc.Get(pipeCountKey).(int)
	columns, size := 0, 0
	for i := range lines.Len() {
		line := lines.At(i)
		row := line.Value(reader.Source())
		columns = max(columns, bytes.Count(row, []byte("|")))
		pipes += bytes.Count(row, []byte(`\|`))
		size += line.Len()
	}
	if columns*lines.Len() <= size && pipes <= maxPipes {
		pc.Set(pipeCountKey, pipes)
		d.ParagraphTransformer.Transform(node, reader, pc)
	}
}
