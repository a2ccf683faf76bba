package directives

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// A Route is a valid net/http pattern.
type Route struct {
	Token
	Method    string  // POST for a pattern that takes any
	Path      string  // without the host
	Wildcards []Token // their names
}

// A RouteTable finds routes that one ServeMux would refuse to hold.
type RouteTable struct {
	mux    http.ServeMux
	routes []Route
}

// Add adds a route, unless it clashes with an earlier one.
func (t *RouteTable) Add(route Route) (earlier Route, clash bool) {
	if register(&t.mux, route.Text) == nil {
		t.routes = append(t.routes, route)
		return Route{}, false
	}
	for _, earlier = range t.routes {
		if register(http.NewServeMux(), earlier.Text, route.Text) != nil {
			break
		}
	}
	return earlier, true
}

// register asks net/http itself, which has no way to refuse but a panic.
func register(mux *http.ServeMux, patterns ...string) (err error) {
	defer func() {
		if refusal := recover(); refusal != nil {
			err = fmt.Errorf("%v", refusal)
		}
	}()
	for _, pattern := range patterns {
		mux.Handle(pattern, mux)
	}
	return nil
}

func (p *parser) route(value Token) Route {
	if err := register(http.NewServeMux(), value.Text); err != nil {
		p.diags.Addf(value.Pos, "route: %v", err).Hintf(`use a net/http pattern, such as route="POST /orders/{id}"`)
		return Route{}
	}
	_, path := value.cutAny("/")
	route := Route{Token: value, Method: http.MethodPost, Path: path.Text}
	if method, rest := value.cutAny(" \t"); rest.Text != "" && method.Text != "" {
		route.Method = method.Text
		p.checkMethod(method)
	}
	for _, segment := range value.Split("/")[1:] {
		if name, ok := strings.CutPrefix(segment.Text, ":"); ok && name != "" {
			p.diags.Addf(segment.Pos, "route: net/http would match %q literally", segment.Text).Replace(segment.Pos, segment.Text, "{"+name+"}")
		}
		if strings.HasPrefix(segment.Text, "{") && segment.Text != "{$}" {
			name, _ := segment.from(1).cutAny(".}")
			route.Wildcards = append(route.Wildcards, name)
		}
	}
	return route
}

// checkMethod is stricter than net/http, which would accept "post" and then
// never match it.
func (p *parser) checkMethod(method Token) {
	known := []string{"POST", "PUT", "PATCH", "DELETE", "GET"}
	if !slices.Contains(known, method.Text) {
		p.diags.Addf(method.Pos, "route: unexpected method %q", method.Text).
			Hintf("use one of %s", strings.Join(known, ", ")).Suggest(method.Text, known)
	}
}
