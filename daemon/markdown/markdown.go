// Package markdown renders untrusted Markdown as inert HTML.
//
// The HTML runs no script and loads nothing: markup in the text stays text, an
// image becomes a link, and a link leads only to the web or to a mail address.
// Time and output grow in proportion to the text, regardless of its content.
package markdown

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/internal/textdecode"
)

// Limits of one call.
const (
	MaxTexts = 1024
	MaxBytes = 1 << 20 // Of all texts together.
)

// converter is GitHub's Markdown without two features, whose source stays visible
// as text: raw HTML, and link definitions, by which a few bytes could repeat a
// long address without limit. Priorities are goldmark's own.
var converter = sync.OnceValue(func() goldmark.Markdown {
	return goldmark.New(
		goldmark.WithParser(parser.NewParser(
			parser.WithBlockParsers(
				util.Prioritized(parser.NewSetextHeadingParser(), 100),
				util.Prioritized(parser.NewThematicBreakParser(), 200),
				util.Prioritized(depthLimitedParser{parser.NewListParser()}, 300),
				util.Prioritized(parser.NewListItemParser(), 400),
				util.Prioritized(parser.NewCodeBlockParser(), 500),
				util.Prioritized(parser.NewATXHeadingParser(), 600),
				util.Prioritized(parser.NewFencedCodeBlockParser(), 700),
				util.Prioritized(depthLimitedParser{parser.NewBlockquoteParser()}, 800),
				util.Prioritized(parser.NewParagraphParser(), 1000),
			),
			parser.WithInlineParsers(
				util.Prioritized(delimiterLimitParser{}, -1),
				util.Prioritized(parser.NewCodeSpanParser(), 100),
				util.Prioritized(parser.NewLinkParser(), 200),
				util.Prioritized(parser.NewAutoLinkParser(), 300),
				util.Prioritized(parser.NewEmphasisParser(), 500),
			),
			parser.WithParagraphTransformers(util.Prioritized(sizeLimitedTableTransformer{extension.NewTableParagraphTransformer()}, 200)),
			parser.WithASTTransformers(util.Prioritized(extension.NewTableASTTransformer(), 0)),
		)),
		goldmark.WithExtensions(extension.Linkify, extension.Strikethrough, extension.TaskList),
		goldmark.WithRendererOptions(html.WithHardWraps(), renderer.WithNodeRenderers(
			util.Prioritized(linkRenderer{}, 0),
			// The console's Content-Security-Policy forbids style attributes.
			util.Prioritized(extension.NewTableHTMLRenderer(
				extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)), 500),
		)),
	)
})

// Render renders each text independently.
func Render(ctx context.Context, params *wire.MarkdownParams) (*wire.MarkdownResult, error) {
	size := 0
	for _, text := range params.Texts {
		size += len(text)
	}
	if len(params.Texts) > MaxTexts || size > MaxBytes {
		return nil, wire.Errorf(wire.CodeBodyTooLarge,
			"one call renders at most %d texts and %d bytes, not %d texts and %d bytes", MaxTexts, MaxBytes, len(params.Texts), size)
	}
	result := &wire.MarkdownResult{HTML: make([]string, len(params.Texts))}
	for i, text := range params.Texts {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		var out strings.Builder
		if err := converter().Convert([]byte(textdecode.Decode(text)), &out); err != nil {
			return nil, fmt.Errorf("rendering text %d: %w", i, err)
		}
		result.HTML[i] = out.String()
	}
	return result, nil
}
