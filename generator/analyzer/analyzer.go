// Package analyzer checks annotated methods without generating anything. It is
// what idemgen vet runs, and it fits any go/analysis driver.
package analyzer

import (
	"go/ast"
	"go/token"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/generator/internal/model"
)

const doc = `check //idempotent: annotations and the methods that have them

It reports what the generator would refuse in an annotation; a transactional
method that queries outside its transaction, or that ends it; and a secret that
is hashed or stored as a label. A comment "//idemgen:ignore reason" on the line
or above it silences a finding that is not about an annotation's form.`

// New returns the analyzer.
func New() *analysis.Analyzer {
	return &analysis.Analyzer{Name: "idempotent", Doc: doc, Run: func(pass *analysis.Pass) (any, error) {
		run(pass)
		return nil, nil //nolint:nilnil // an analyzer without a result
	}}
}

func run(pass *analysis.Pass) {
	faults, findings := &diag.List{Fset: pass.Fset}, &diag.List{Fset: pass.Fset}
	pkg := model.Package{
		Types:   pass.Pkg,
		Explain: func(token.Pos) (string, string) { return "its package does not compile", "" },
	}
	for _, file := range pass.Files {
		pkg.Annotations = append(pkg.Annotations, directives.Scan(file, faults)...)
	}
	for _, s := range model.Build(pkg, faults) {
		for _, m := range s.Methods {
			checkTransaction(pass, m, findings)
			checkSecrets(m, findings)
		}
	}
	ignored := ignoredLines(pass)
	kept := slices.DeleteFunc(findings.Sorted(), func(d *diag.Diagnostic) bool { return ignored[lineOf(pass.Fset, d.Pos)] })
	for _, d := range append(faults.Sorted(), kept...) {
		pass.Report(convert(d))
	}
}

func convert(d *diag.Diagnostic) analysis.Diagnostic {
	out := analysis.Diagnostic{Pos: d.Pos, Message: d.Message}
	if d.Hint != "" {
		out.Message += "; " + d.Hint
	}
	if d.Fix != nil {
		edit := analysis.TextEdit{Pos: d.Fix.Pos, End: d.Fix.End, NewText: []byte(d.Fix.Text)}
		out.SuggestedFixes = []analysis.SuggestedFix{{Message: d.Hint, TextEdits: []analysis.TextEdit{edit}}}
	}
	return out
}

func lineOf(fset *token.FileSet, pos token.Pos) token.Position {
	at := fset.Position(pos)
	return token.Position{Filename: at.Filename, Line: at.Line}
}

// ignoredLines returns the lines of each group of comments that holds an
// idemgen:ignore, and the line below a group that stands on lines of its own.
func ignoredLines(pass *analysis.Pass) map[token.Position]bool {
	lines := map[token.Position]bool{}
	for _, file := range pass.Files {
		for _, group := range file.Comments {
			if !slices.ContainsFunc(group.List, func(c *ast.Comment) bool { return strings.HasPrefix(c.Text, "//idemgen:ignore") }) {
				continue
			}
			last := lineOf(pass.Fset, group.End()).Line
			if !directives.Trails(file, group, pass.Fset) {
				last++
			}
			for at := lineOf(pass.Fset, group.Pos()); at.Line <= last; at.Line++ {
				lines[at] = true
			}
		}
	}
	return lines
}
