package model

import (
	"cmp"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/internal/testtypes"
)

func TestGeneratorAgreesWithRuntime(t *testing.T) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadTypes}, reflect.TypeFor[testtypes.Case]().PkgPath())
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal(err)
	}
	pkg := loaded[0]
	for _, c := range testtypes.Cases {
		name := reflect.TypeOf(c.Value).Name()
		v := types.NewParam(0, pkg.Types, "v", pkg.Types.Scope().Lookup(name).Type())
		b := &builder{Package: Package{Types: pkg.Types}, diags: &diag.List{Fset: pkg.Fset}}
		m := &Method{Annotation: &directives.Annotation{}, Request: wholeRequest(v)}
		b.hash(m)
		var names []string
		for _, f := range m.Request.fields {
			if slices.ContainsFunc(m.Hashed, func(h Field) bool { return h.Path == f.Path }) {
				names = append(names, cmp.Or(f.source, "body")+":"+cmp.Or(f.wire, f.rules.JSONName(), f.Var.Name()))
			}
		}
		if slices.Sort(names); b.diags.Len() > 0 {
			names = []string{testtypes.Refused}
		}
		if got := strings.Join(names, " "); got != c.Hashed && c.Hashed != testtypes.Unchecked {
			t.Errorf("%s: hashes %q, want %q", name, got, c.Hashed)
		}
		b.diags = &diag.List{Fset: pkg.Fset}
		m.Result, m.Func = v.Type(), types.NewFunc(0, pkg.Types, "M", signatureOf(nil, []types.Type{v.Type()}))
		if b.checkResult(m); (b.diags.Len() == 0) != c.Stored {
			t.Errorf("%s as a result: %v", name, b.diags.Lines())
		}
	}
}
