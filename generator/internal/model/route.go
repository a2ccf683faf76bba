package model

import (
	"regexp"
	"slices"

	"github.com/idemgen/idemgen/generator/internal/directives"
)

// tagOptions matches what the runtime would take for a part of the name.
var tagOptions = regexp.MustCompile(`[,\s]`)

// checkWildcards pairs a route's wildcards with path fields. A wildcard that no
// field reads is not hashed, so /orders/2/cancel would replay /orders/1/cancel.
func (b *builder) checkWildcards(m *Method) {
	if !m.Route.Given() || m.Faulty {
		return
	}
	unread := slices.Clone(m.Route.Wildcards)
	var unfilled []string
	for _, f := range m.Request.fields {
		reads := func(t directives.Token) bool { return t.Text == f.wire }
		if f.source == fromPath && !slices.ContainsFunc(m.Route.Wildcards, reads) {
			unfilled = append(unfilled, f.wire)
		} else if f.source == fromPath {
			unread = slices.DeleteFunc(unread, reads)
		}
	}
	for _, w := range unread {
		d := b.diags.Addf(w.Pos, "route: nothing in the request of %s reads {%s}", m.Method, w.Text)
		if m.Request.Whole != nil {
			d.Hintf("tag a field path:%q", w.Text).Suggest(w.Text, unfilled)
		} else {
			d.Hintf("take a parameter named %s", w.Text).Suggest(w.Text, m.Request.ParamNames())
		}
	}
	if len(unread) == 0 && len(unfilled) > 0 {
		b.diags.Addf(m.Route.Pos, "route: the request has a field tagged path:%q, but the route has no such wildcard", unfilled[0]).
			Hintf("add the wildcard, or remove the tag")
	}
}

func (m *Method) hasWildcard(name string) bool {
	return slices.ContainsFunc(m.Route.Wildcards, func(t directives.Token) bool { return t.Text == name })
}

// ParamNames returns the names of the named parameters.
func (r Request) ParamNames() []string {
	var names []string
	for _, p := range r.Params {
		names = append(names, p.Var.Name())
	}
	return names
}

// checkRoutes reports the routes that would make RegisterRoutes panic.
func (b *builder) checkRoutes() {
	var table directives.RouteTable
	for _, a := range b.Annotations {
		if !a.Route.Given() {
			continue
		}
		if other, clash := table.Add(a.Route); clash {
			b.diags.Addf(a.Route.Pos, "route: %q conflicts with %q at %s", a.Route.Text, other.Text, b.diags.Where(other.Pos)).
				Hintf("a request could match both, and neither is more specific")
		}
	}
}
