package markdown_test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/html"

	"qwenworkspace.dev/qwen-workspaces/api/wire"
	"qwenworkspace.dev/qwen-workspaces/daemon/markdown"
)

func renderText(tb testing.TB, text string) string {
	tb.Helper()
	result, err := markdown.Render(tb.Context(), &wire.MarkdownParams{Texts: []string{text}})
	if err != nil {
		tb.Fatal(err)
	}
	return result.HTML[0]
}

func buildAnchor(address, label string) string {
	return `<a href="` + address + `" target="_blank" rel="noopener noreferrer">` + label + "</a>"
}

var examples = []struct{ name, text, expected string }{
	{"emphasis", "*a* **b** ~~c~~ `d`", "<em>a</em> <strong>b</strong> <del>c</del> <code>d</code>"},
	{"code", "```go\nif a < b {}\n```", `<pre><code class="language-go">if a &lt; b {}`},
	{"table", "| a | b |\n|--:|---|\n| `x\\|y` | 2 |", `<td align="right"><code>x|y</code></td>`},
	{"task", "- [x] done", `type="checkbox"> done`},
	{"BOM and CRLF", "\uFEFF# Title\r\n\r\ntext\r\n", "<h1>Title</h1>\n<p>text</p>"},
	{"link", "[a](https://example.com/?x=1&y=\"2\")", buildAnchor("https://example.com/?x=1&amp;y=%222%22", "a")},
	{"bare address", "see www.example.com.", buildAnchor("http://www.example.com", "www.example.com")},
	{"mail address", "<a@example.com>", buildAnchor("mailto:a@example.com", "a@example.com")},
	{"image", "![logo](https://example.com/a.png)", buildAnchor("https://example.com/a.png", "Image: logo")},
	{"inline image", "![](data:image/png;base64,AA)", "<p>Image</p>"},
	{"script", "<script>alert(1)</script>", "<p>&lt;script&gt;alert(1)&lt;/script&gt;</p>"},
	{"generic type", "a List<String> b", "a List&lt;String&gt; b"},
	{"script link", "[a](javascript:alert(1))", "<p>a</p>"},
	{"encoded script link", "[a](&#106;avaScript:alert(1))", "<p>a</p>"},
	{"script autolink", "<javascript:alert(1)>", "<p>javascript:alert(1)</p>"},
	{"link into the console", "[a](/#token=x) [b](//example.com)", "<p>a b</p>"},
	{"link definition", "[a]: /b", "<p>[a]: /b</p>"},
	{"quote in a language", "```\"onclick=x\n```", `class="language-&quot;onclick=x"`},
	{"too many marks", strings.Repeat("`a` ", 600) + "*b* <i>\nnext\n\n*c*", "`a` *b* &lt;i&gt;<br>\nnext</p>\n<p><em>c</em>"},
	{"too deep", strings.Repeat(">", 33) + " a", "<p>&gt; a</p>"},
}

func TestRendersMarkdownAndLeavesMarkupAsText(t *testing.T) {
	for _, example := range examples {
		if actual := renderText(t, example.text); !strings.Contains(actual, example.expected) {
			t.Errorf("%s: actual %q, expected it to hold %q", example.name, actual, example.expected)
		}
	}
}

func TestRejectsCallOverTheLimits(t *testing.T) {
	half := strings.Repeat("a", markdown.MaxBytes/2+1)
	for _, texts := range [][]string{{half, half}, make([]string, markdown.MaxTexts+1)} {
		if _, err := markdown.Render(t.Context(), &wire.MarkdownParams{Texts: texts}); !wire.HasCode(err, wire.CodeBodyTooLarge) {
			t.Errorf("%d texts: actual %v, expected %s", len(texts), err, wire.CodeBodyTooLarge)
		}
	}
}

func TestStopsWhenContextIsCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := markdown.Render(ctx, &wire.MarkdownParams{Texts: []string{"a"}}); !errors.Is(err, context.Canceled) {
		t.Errorf("actual %v, expected %v", err, context.Canceled)
	}
}

// buildPathologicalTexts returns texts of about n bytes, of the shapes that make Markdown parsers slow.
func buildPathologicalTexts(n int) map[string]string {
	fill := func(unit string) string { return strings.Repeat(unit, n/len(unit)) }
	texts := map[string]string{
		"wide table":    fill("|a")[:n/4] + "\n" + fill("|-")[:n/4] + "\n" + fill("a\n")[:n/2],
		"escaped pipes": "a|b\n-|-\n" + fill("`\\|`|b\n"),
		"many tables":   fill("a|b\n-|-\n`\\|`|b\n\n"),
		"definitions":   "[a]: http://" + fill("a")[:n/2] + "\n\n" + fill("[a] ")[:n/2],
		"blank in list": strings.Repeat("- ", 40) + "a" + fill("\n"),
		"paragraphs":    fill(strings.Repeat("*a_ ", 255) + "\n\n"),
		"long address":  "http://a.bc/" + fill(")"),
		"indented":      "- a\n" + fill(" ") + "b",
	}
	for _, unit := range []string{
		"plain words ", "[a](", "[a](<", "[ (](", "[a]\n", "![[]()", "[", "]", "*a_ ", "*a **a ", "a*", "~a ", "`a``", "<a", "<",
		">", "> a\n", "- ", "1. ", "- a\n", "a\n", "a\n=\n", "# a\n", "a@", "a.", "www.a_", "&#", "\\", "\t", "|-\n", "a|b\n-|-\n",
	} {
		texts[fmt.Sprintf("%q", unit)] = fill(unit)
	}
	return texts
}

func TestPathologicalTextHasLinearOutputSize(t *testing.T) {
	for name, text := range buildPathologicalTexts(16 << 10) {
		if actual := renderText(t, text); len(actual) > 20*len(text) {
			t.Errorf("%s: %d bytes gave %d", name, len(text), len(actual))
		}
	}
}

// BenchmarkPathologicalText shows that the speed holds as the text grows.
func BenchmarkPathologicalText(b *testing.B) {
	for _, size := range []int{markdown.MaxBytes / 16, markdown.MaxBytes / 2} {
		for name, text := range buildPathologicalTexts(size) {
			b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) {
				b.SetBytes(int64(len(text)))
				for b.Loop() {
					renderText(b, text)
				}
			})
		}
	}
}

func FuzzOutputHasNoActiveMarkup(f *testing.F) {
	for _, example := range examples {
		f.Add(example.text)
	}
	elements := strings.Fields("a blockquote br code del em h1 h2 h3 h4 h5 h6 hr input li ol p pre strong table tbody td th thead tr ul")
	attributes := strings.Fields("align checked class disabled href rel start target type")
	safe := regexp.MustCompile(`^(?i:https?://|mailto:)`)
	f.Fuzz(func(t *testing.T, text string) {
		tokens := html.NewTokenizer(strings.NewReader(renderText(t, text)))
		for tokens.Next() != html.ErrorToken {
			token := tokens.Token()
			if token.Type != html.TextToken && !slices.Contains(elements, token.Data) {
				t.Errorf("the output holds %s", token)
			}
			for _, attribute := range token.Attr {
				if !slices.Contains(attributes, attribute.Key) || attribute.Key == "href" && !safe.MatchString(attribute.Val) {
					t.Errorf("the output holds %s", token)
				}
			}
		}
	})
}
