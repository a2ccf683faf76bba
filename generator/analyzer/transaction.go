package analyzer

import (
	"context"
	"go/token"
	"path/filepath"

	"golang.org/x/tools/go/analysis"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/model"
	"github.com/idemgen/idemgen/generator/internal/mutation"
	"github.com/idemgen/idemgen/generator/internal/source"
	"github.com/idemgen/idemgen/generator/internal/txcheck"
)

// checkTransactions reads the module itself, because a pass sees neither the bodies
// of other packages nor the packages that import this one.
func checkTransactions(pass *analysis.Pass, s *model.Service) error {
	dir, err := filepath.Abs(filepath.Dir(pass.Fset.Position(s.Type.Pos()).Filename))
	if err != nil {
		return err
	}
	findings := &diag.List{Fset: token.NewFileSet(), Dir: dir}
	module := source.New(context.Background(), dir, findings.Fset)
	transactions := txcheck.New(findings)
	for _, m := range s.Methods {
		mutation.Check(module, dir, m, findings)
		transactions.Check(module, dir, m)
	}
	if err := module.Err(); err != nil {
		return err
	}
	for _, d := range findings.Sorted() {
		pass.Report(convert(place(pass, s, *d, findings.Fset.Position(d.Pos))))
	}
	return nil
}

// place moves a finding into the pass's files. One that is in another package goes
// to the service, and names its own place.
func place(pass *analysis.Pass, s *model.Service, d diag.Diagnostic, at token.Position) *diag.Diagnostic {
	for _, syntax := range pass.Files {
		file := pass.Fset.File(syntax.Pos())
		if name, _ := filepath.Abs(file.Name()); name == at.Filename {
			d.Pos = file.Pos(at.Offset)
			return &d
		}
	}
	d.Pos, d.Message = s.Type.Pos(), d.Position.String()+": "+d.Message
	return &d
}
