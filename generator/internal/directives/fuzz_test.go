package directives_test

import (
	"go/parser"
	"go/token"
	"net/http"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/generator/internal/diag"
	"github.com/idemgen/idemgen/generator/internal/directives"
)

// FuzzScan puts any comment above a method. Beyond not panicking, the parser must
// never pass over a directive in silence, nor point outside the file.
func FuzzScan(f *testing.F) {
	for _, seed := range []string{
		"//idempotent:scope=tenant,user:Owner.ID hash=Amount,Item.ID",
		"//idempotent:scope=global route=\"POST /orders/{id}/{rest...}\" status=201\n//idempotent:ttl=1d12h timeout=10s wait=0",
		"//idempotent:scope=t keyfield=ID nokey=run keyspace=a/b op=x.y isolation=serializable",
		"//idempotent:scope=t unknown=rerun reconcile=Check label=ID rebuild=Get ref=ID tx=pgx decode=D",
		"//idempotent:scop=t hash=a,,a route=POST /x/:id ttl=99999d status=“2”",
		"//idempotent:scope=t\n\n// Detached.",
		"// idempotent: scope=t\r\n/* Idempotent:hash=A */",
		"//idempotent:route=\"\" =\" \u00a0",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, comment string) {
		diags := &diag.List{Fset: token.NewFileSet()}
		file, err := parser.ParseFile(diags.Fset, "p.go", "package p\n\n"+comment+"\nfunc (S) M() {}\n", parser.ParseComments)
		if err != nil {
			return
		}
		found := directives.Scan(file, diags)
		for _, d := range diags.Sorted() {
			if d.Pos < file.FileStart || d.Pos > file.FileEnd || d.Fix != nil && (d.Fix.Pos > d.Fix.End || d.Fix.End > file.FileEnd) {
				t.Errorf("%v: the position or its fix is out of range", d)
			}
		}
		if diags.Len() > 0 {
			return
		}
		if strings.HasPrefix(comment, directives.Prefix+"scope") && len(found) == 0 {
			t.Error("the directive gave neither an annotation nor a diagnostic")
		}
		for _, a := range found {
			if !a.Has("scope") || a.TTL < 0 || a.Timeout < 0 || a.Wait < 0 || strings.ContainsAny(a.Op+a.Keyspace, "'\"\\\n ") {
				t.Errorf("accepted %+v", a.Options)
			}
			if a.Route.Given() {
				http.NewServeMux().Handle(a.Route.Text, http.NotFoundHandler()) // panics if it is invalid
			}
		}
	})
}
