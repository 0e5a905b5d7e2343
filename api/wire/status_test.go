package wire

import (
	"go/ast"
	"go/parser"
	"go/token"
	"strconv"
	"testing"
)

func TestEveryCodeHasHTTPStatus(t *testing.T) {
	file, err := parser.ParseFile(token.NewFileSet(), "codes.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	codeCount := 0
	for node := range ast.Preorder(file) {
		if literal, ok := node.(*ast.BasicLit); ok {
			codeCount++
			if code, _ := strconv.Unquote(literal.Value); httpStatusByCode[code] == 0 {
				t.Errorf("code %q has no row in httpStatusByCode", code)
			}
		}
	}
	if codeCount != len(httpStatusByCode) {
		t.Errorf("codes.go declares %d codes, but httpStatusByCode has %d rows", codeCount, len(httpStatusByCode))
	}
}
