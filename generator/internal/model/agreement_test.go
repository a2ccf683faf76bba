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
				names = append(names, cmp.Or(f.source, "body")+":"+cmp.Or(f.wire, f.jsonName(), f.Var.Name()))
			}
		}
		if slices.Sort(names); b.diags.Len() > 0 {
			names = []string{testtypes.Refused}
		}
		if got := strings.Join(names, " "); got != c.Hashed {
			t.Errorf("%s: hashes %q, want %q", name, got, c.Hashed)
		}
		w := &resultWalk{builder: b, result: v}
		if w.value(Field{Var: v}, v.Type()); w.failed == c.Stored {
			t.Errorf("%s: refused as a result: %t", name, w.failed)
		}
	}
}
