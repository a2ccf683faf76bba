package middleware

import (
	"context"
	"net/http"
	"regexp"
	"runtime"
	"strings"

	"github.com/idemgen/idemgen/runtime/internal/engine"
)

type captureKey struct{}

// NoRoute says that r has reached no handler, so that its answer is not stored and
// its key stays free. Call it in a not-found handler of your own. The refusals
// that ServeMux, chi and gin write themselves are recognised without it.
func NoRoute(r *http.Request) {
	if c, ok := r.Context().Value(captureKey{}).(*capture); ok {
		c.noRoute.Store(true)
	}
}

// An author is who wrote a response's status.
type author int

const (
	byHandler author = iota
	byRouter
	byUnknown // it may be relayed by middleware that buffers, such as [http.TimeoutHandler]
)

// routerRefusal matches a function and its caller, where a router refuses by itself.
var routerRefusal = regexp.MustCompile(`^net/http\.\(\*ServeMux\)\.findHandler\.|^net/http\.\(\*redirectHandler\)\.|` +
	`^net/http\.NotFound < (net/http\.|\S*/chi(/v\d+)?\.\(\*Mux\)\.routeHTTP$)|/chi(/v\d+)?\.\S*methodNotAllowedHandler\S* <|` +
	`/gin\.\(\*responseWriter\)\.\w+ < \S*/gin\.serveError$`)

// authorOf reads the stack of a call to WriteHeader. Nothing else tells a router's
// 404 from a handler's: the bytes are the same, and the pattern that a ServeMux
// records is hidden by any middleware that copies the request.
func authorOf(status int) author {
	if status != http.StatusNotFound && status != http.StatusMethodNotAllowed && status != http.StatusMovedPermanently {
		return byHandler
	}
	var callers [48]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	who, callee := byUnknown, ""
	for f, more := frames.Next(); more && !strings.HasSuffix(f.Function, "/runtime/middleware.run"); f, more = frames.Next() {
		caller := f.Function
		switch {
		case caller == "net/http.HandlerFunc.ServeHTTP":
			continue
		case caller == "net/http.Error":
			who = byHandler
		case strings.HasSuffix(f.File, "net/http/server.go") && !strings.HasPrefix(caller, "net/http."):
			caller = "net/http." + caller // an inlined closure, such as StripPrefix's, has its user's name
		}
		if routerRefusal.MatchString(callee + " < " + caller) {
			return byRouter
		}
		callee = caller
	}
	return who
}

// unrouted reports whether the answer is a router's refusal. One that only looks
// like it counts where it is rolled back, since no effect can then be repeated.
func (c *capture) unrouted(ctx context.Context) bool {
	if c.author == byUnknown {
		body := string(c.Body)
		wrongMethod := body == "Method Not Allowed\n" && c.sent.Get("Allow") != ""
		if wrongMethod || body == "404 page not found\n" && engine.InTx(ctx) {
			return true
		}
	}
	return c.author == byRouter || c.noRoute.Load()
}
