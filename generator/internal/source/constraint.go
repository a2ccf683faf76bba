package source

import (
	"go/ast"
	"go/build"
	"go/build/constraint"
	"io"
	"path/filepath"
	"slices"
	"strings"
)

// constraintOf returns one expression for all that limits when a file is built.
func constraintOf(path string, file *ast.File) string {
	tags := suffixTags(filepath.Base(path))
	if slices.ContainsFunc(file.Imports, func(spec *ast.ImportSpec) bool { return spec.Path.Value == `"C"` }) {
		tags = append(tags, "cgo")
	}
	all := buildLine(file)
	for _, tag := range tags {
		switch next := (&constraint.TagExpr{Tag: tag}); {
		case all == nil:
			all = next
		case all.String() != tag:
			all = &constraint.AndExpr{X: all, Y: next}
		}
	}
	if all == nil {
		return ""
	}
	return all.String()
}

func buildLine(file *ast.File) constraint.Expr {
	for _, group := range file.Comments {
		for _, c := range group.List {
			if c.Pos() < file.Package && constraint.IsGoBuild(c.Text) {
				expr, _ := constraint.Parse(c.Text) // the go command rejects a bad one
				return expr
			}
		}
	}
	return nil
}

// suffixTags returns the GOOS and GOARCH in a name such as pay_linux_arm64.go.
// go/build does not export its lists of them, so it is asked which of the
// name's last words it needs in order to accept the file.
func suffixTags(name string) []string {
	stem, _, _ := strings.Cut(name, ".")
	words := strings.Split(stem, "_")
	ctx := build.Context{OpenFile: func(string) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader("package p")), nil
	}}
	for n := range min(len(words), 3) {
		ctx.BuildTags = words[len(words)-n:]
		if ok, _ := ctx.MatchFile("", name); ok {
			return ctx.BuildTags
		}
	}
	return nil
}
