package model

import (
	"go/types"
	"reflect"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/directives"
	"github.com/idemgen/idemgen/internal/testtypes"
)

func TestGeneratorAgreesWithRuntimeOnStoredRequests(t *testing.T) {
	loaded, err := packages.Load(&packages.Config{Mode: packages.LoadTypes}, reflect.TypeFor[testtypes.Case]().PkgPath())
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal(err)
	}
	pkg := loaded[0]
	for _, c := range testtypes.StoredRequests {
		v := types.NewParam(0, pkg.Types, "v", pkg.Types.Scope().Lookup(reflect.TypeOf(c.Value).Name()).Type())
		b := &builder{Package: Package{Types: pkg.Types}, diags: &diag.List{Fset: pkg.Fset}}
		if b.checkStored(&Method{Annotation: &directives.Annotation{}, Request: wholeRequest(v)}); (b.diags.Len() == 0) != c.Storable {
			t.Errorf("%T: got %v", c.Value, b.diags.Sorted())
		}
	}
}
