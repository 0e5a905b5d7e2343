package markdown

import (
	"bytes"
	"regexp"
	"sync"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/util"
)

var safeURLPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?i:https?://|mailto:)`) })

// linkRenderer renders links and images. A link that is not to a safe address, a
// relative one too, leaves only its text.
type linkRenderer struct{}

func (linkRenderer) RegisterFuncs(funcs renderer.NodeRendererFuncRegisterer) {
	funcs.Register(ast.KindLink, func(w util.BufWriter, _ []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
		writeAnchor(w, util.URLEscape(node.(*ast.Link).Destination, true), entering, nil)
		return ast.WalkContinue, nil
	})
	funcs.Register(ast.KindImage, func(w util.BufWriter, _ []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
		label := []byte("Image")
		if node.HasChildren() {
			label = append(label, ": "...)
		}
		writeAnchor(w, util.URLEscape(node.(*ast.Image).Destination, true), entering, label)
		return ast.WalkContinue, nil
	})
	funcs.Register(ast.KindAutoLink, func(w util.BufWriter, source []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
		link := node.(*ast.AutoLink)
		address := util.URLEscape(link.URL(source), false)
		if link.AutoLinkType == ast.AutoLinkEmail && !bytes.HasPrefix(address, []byte("mailto:")) {
			address = append([]byte("mailto:"), address...)
		}
		writeAnchor(w, address, entering, link.Label(source))
		return ast.WalkContinue, nil
	})
}

// writeAnchor writes the start of a link and its label, or its end. The
// writer keeps its first error for the flush.
func writeAnchor(w util.BufWriter, address []byte, entering bool, label []byte) {
	safe := safeURLPattern().Match(address)
	if !entering {
		if safe {
			_, _ = w.WriteString("</a>")
		}
		return
	}
	if safe {
		_, _ = w.WriteString(`<a href="` + string(util.EscapeHTML(address)) + `" target="_blank" rel="noopener noreferrer">`)
	}
	_, _ = w.Write(util.EscapeHTML(label))
}
