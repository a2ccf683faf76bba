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
method that writes outside its transaction, begins another, ends it or never
reaches it; and a secret that is hashed or stored as a label. A comment
"//idemgen:ignore reason" on the line or above it silences a finding that is not
about an annotation's form.`

// New returns the analyzer.
func New() *analysis.Analyzer {
	return &analysis.Analyzer{Name: "idempotent", Doc: doc, Run: func(pass *analysis.Pass) (any, error) {
		return nil, run(pass)
	}}
}

func run(pass *analysis.Pass) error {
	faults, findings := &diag.List{Fset: pass.Fset}, &diag.List{Fset: pass.Fset}
	pkg := model.Package{
		Types:   pass.Pkg,
		Explain: func(token.Pos) (string, string) { return "its package does not compile", "" },
	}
	if pass.Module != nil {
		pkg.Module = pass.Module.Path
	}
	for _, file := range pass.Files {
		pkg.Annotations = append(pkg.Annotations, directives.Scan(file, faults)...)
	}
	for _, s := range model.Build(pkg, faults) {
		if err := checkTransactions(pass, s); err != nil {
			return err
		}
		for _, m := range s.Methods {
			checkSecrets(m, findings)
		}
	}
	kept := slices.DeleteFunc(findings.Sorted(), func(d *diag.Diagnostic) bool { return isIgnored(pass, d) })
	for _, d := range append(faults.Sorted(), kept...) {
		pass.Report(convert(d))
	}
	return nil
}

func convert(d *diag.Diagnostic) analysis.Diagnostic {
	out := analysis.Diagnostic{Pos: d.Pos, Message: d.Message}
	if d.Hint != "" {
		out.Message += "; " + strings.ReplaceAll(d.Hint, "\n\t", "; ")
	}
	if d.Fix != nil {
		edit := analysis.TextEdit{Pos: d.Fix.Pos, End: d.Fix.End, NewText: []byte(d.Fix.Text)}
		out.SuggestedFixes = []analysis.SuggestedFix{{Message: d.Hint, TextEdits: []analysis.TextEdit{edit}}}
	}
	return out
}

func isIgnored(pass *analysis.Pass, d *diag.Diagnostic) bool {
	return slices.ContainsFunc(pass.Files, func(file *ast.File) bool {
		return file.FileStart <= d.Pos && d.Pos <= file.FileEnd && directives.IgnoredLines(file, pass.Fset)[d.Position.Line]
	})
}
