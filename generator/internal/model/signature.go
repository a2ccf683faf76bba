package model

import (
	"go/types"
	"slices"
)

const validForm = "the form is (ctx context.Context [, transaction] [, request]) ([result,] error)"

// signature fills in the method's transaction, request and result, and reports
// whether it has a form that can be wrapped.
func (b *builder) signature(m *Method) bool {
	before := b.diags.Len()
	sig := m.Func.Signature()
	if !b.resolved(m.Func) {
		return false
	}
	params := slices.Collect(sig.Params().Variables())
	switch {
	case len(params) > 0 && isNamed(params[0].Type(), "net/http", "ResponseWriter"):
		if m.Plain = len(params) == 2 && isHTTPRequest(params[1].Type()) && sig.Results().Len() == 0; !m.Plain {
			b.diags.Addf(m.Method.Pos(), "%s is not quite an HTTP handler", m.Method).Hintf("a handler is (http.ResponseWriter, *http.Request), with no results")
		}
		return m.Plain
	case len(params) == 0 || !isContext(params[0].Type()):
		b.diags.Addf(m.Method.Pos(), "%s must take a context.Context first", m.Method).Hintf(validForm)
		return false
	}
	b.results(m)
	params = params[1:]
	if len(params) > 0 {
		if m.Tx = TxOf(params[0]); m.Tx != nil {
			params = params[1:]
		}
	}
	for _, p := range params {
		b.checkParam(m, p)
	}
	if b.diags.Len() == before {
		m.Request = b.request(m, params)
	}
	return b.diags.Len() == before
}

// resolved reports whether the type checker made out every type in fn's signature.
func (b *builder) resolved(fn *types.Func) bool {
	sig := fn.Signature()
	for _, v := range slices.Concat(slices.Collect(sig.Params().Variables()), slices.Collect(sig.Results().Variables())) {
		if isInvalid(Deref(v.Type())) || mentionsInvalid(v.Type()) {
			what := "a result of " + fn.Name()
			if v.Kind() == types.ParamVar {
				what = "a parameter of " + fn.Name()
			}
			b.unresolved(v.Pos(), what, v.Pos())
			return false
		}
	}
	return true
}

func (b *builder) results(m *Method) {
	results := m.Func.Signature().Results()
	switch n := results.Len(); {
	case n == 0 || !isError(results.At(n-1).Type()):
		b.diags.Addf(m.Method.Pos(), "%s must return an error last", m.Method).Hintf(validForm)
	case n > 2:
		b.diags.Addf(m.Method.Pos(), "%s returns %d values beside its error", m.Method, n-1).Hintf("return them in one struct")
	case n == 2:
		m.Result = results.At(0).Type()
	}
}

// checkParam refuses what would otherwise pass for a part of the request, and so
// leave the method with a weaker guarantee than its author thinks.
func (b *builder) checkParam(m *Method, p *types.Var) {
	switch t := p.Type(); {
	case isContext(t):
		b.diags.Addf(p.Pos(), "%s takes a second context", m.Method).Hintf(validForm)
	case TxOf(p) != nil:
		b.diags.Addf(p.Pos(), "the one transaction of %s must come straight after its context", m.Method).Hintf(validForm)
	case hasUnresolvedDriver(t):
		b.unresolved(p.Pos(), "the transaction behind "+b.show(t), p.Pos())
	case isDatabase(t):
		b.diags.Addf(p.Pos(), "%s is not a transaction that the wrapper can supply", b.show(t)).
			Hintf("take a pgx.Tx of pgx/v5, a *sql.Tx, sqlc's DBTX, or a sqlc *Queries or Querier whose package has New(DBTX)")
	case isHTTPRequest(t), isNamed(t, "net/http", "ResponseWriter"):
		b.diags.Addf(p.Pos(), "a %s parameter is not supported", b.show(t)).Hintf(`take a struct, with fields tagged path:"id", query:"x" or header:"X"; or use decode=`)
	case m.Route.Given() && !m.Has("decode") && isNonEmptyInterface(t):
		b.diags.Addf(p.Pos(), "%s is an interface, which a JSON body cannot fill, and not a transaction that the wrapper can supply", b.show(t)).
			Hintf("keep dependencies in the receiver; for a transaction, take a pgx.Tx, a *sql.Tx, or sqlc's own *Queries or Querier")
	}
}

// checkPlain refuses the options that need a request or result type.
func (b *builder) checkPlain(m *Method) {
	const hint = "a plain handler is hashed on its method, path, query and body, and its response is stored as it is written"
	for _, option := range []string{"hash", "keyfield", "label", "status", "decode", "reconcile", "rebuild", "ref"} {
		if m.Has(option) {
			b.diags.Addf(m.At(option), "%s: %s is a plain HTTP handler, which cannot have this option", option, m.Method).Hintf(hint)
		}
	}
	for option, set := range map[string]bool{"unknown": m.Resume, "async": m.Async} {
		if set {
			b.diags.Addf(m.At(option), "%s: %s is a plain HTTP handler, which cannot run in the background", option, m.Method).
				Hintf("move its work to a method that takes a context and a request, which can be stored")
		}
	}
	for _, scope := range m.Scopes {
		if scope.Field.Given() {
			b.diags.Addf(scope.Field.Pos, "scope: %s is a plain HTTP handler, which has no request fields", m.Method).Hintf("write only the scope's name")
		}
	}
	m.ScopePaths = make([]string, len(m.Scopes))
}
