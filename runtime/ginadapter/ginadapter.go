package ginadapter

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"runtime"
	"strings"

	"github.com/idemgen/idemgen/runtime/middleware"
)

// Context is the constraint that *gin.Context fits.
type Context[C any] interface {
	context.Context
	Copy() C
	Abort()
	IsAborted() bool
	FullPath() string
}

const outsideChain = "ginadapter: nothing wrote a response, and Protect was not called by gin itself, so the handler may not have run. " +
	"Mount Protect with router.Use, on a group or on a route, and not in a list that other code calls, such as oapi-codegen's GinServerOptions.Middlewares"

// Protect returns handler, protected by m. It ends gin's chain. To protect the
// rest of a chain instead, pass (*gin.Context).Next as the handler, and mount the
// result in that chain, as with Use.
func Protect[C Context[C]](m *middleware.Middleware, handler func(C)) func(C) {
	return func(c C) {
		defer c.Abort() // or gin would run the rest of the chain after a replay
		var caller [1]uintptr
		runtime.Callers(2, caller[:])
		g := fieldsOf(c)
		outer := g.writer()
		m.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if w == outer { // a GET, which is not held back
				handler(c)
				return
			}
			held, errors := &writer{ResponseWriter: w, status: outer.Status()}, g.countErrors()
			defer g.enter(held, r)()
			handler(c)
			// With no route, gin sets the status of its refusal before it starts the chain.
			if c.FullPath() == "" && !held.written && held.status == outer.Status() && held.status >= http.StatusBadRequest {
				middleware.NoRoute(r)
			}
			switch silent, failed := !held.set && !held.written, g.countErrors() > errors; {
			case held.status >= http.StatusBadRequest:
			case failed && (!held.written || c.IsAborted()), silent && c.IsAborted():
				// An error is left for outer middleware, rendering broke off, or the chain was cut short.
				held.WriteHeader(http.StatusInternalServerError)
			case silent && !isChain(caller[:]):
				panic(outsideChain) // the middleware logs it with the stack, which shows the caller
			case silent && held.status == http.StatusOK:
				return // Config.ImplicitOK decides
			}
			held.WriteHeaderNow()
		})).ServeHTTP(outer, requestOf(c))
	}
}

// isChain reports whether a call came from gin's chain. From anywhere else, Next may
// find nothing left to run, and gin has no way to ask.
func isChain(caller []uintptr) bool {
	frame, _ := runtime.CallersFrames(caller).Next()
	return strings.HasSuffix(frame.Function, "/gin.(*Context).Next")
}

// Scope returns a scope function that names the owner of the value which
// authentication stored with Context.Set under key.
func Scope[T any](key string, owner func(T) string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		value, ok := ctx.Value(key).(T)
		if !ok {
			return "", fmt.Errorf("gin's context has no %s under %q; authentication must come first", reflect.TypeFor[T](), key)
		}
		return owner(value), nil
	}
}

// Handler is gin.WrapH for a generated handler, which also needs the path's values.
// Call it as Handler[*gin.Context](h).
func Handler[C Context[C]](h http.Handler) func(C) {
	return func(c C) { h.ServeHTTP(fieldsOf(c).writer(), requestOf(c)) }
}

// requestOf returns c's request with what gin keeps to itself: the path's values,
// and those of Context.Set.
func requestOf[C Context[C]](c C) *http.Request {
	g := fieldsOf(c)
	r := g.request().WithContext(withKeys{g.request().Context(), c.Copy()}) // gin reuses c itself
	for _, p := range g.FieldByName("Params").Seq2() {
		r.SetPathValue(p.FieldByName("Key").String(), p.FieldByName("Value").String())
	}
	return r
}

type withKeys struct {
	context.Context
	keys context.Context
}

func (c withKeys) Value(key any) any {
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.keys.Value(key)
}

// fields reaches the exported fields of a gin.Context, which a constraint cannot name.
type fields struct{ reflect.Value }

func fieldsOf(c any) fields { return fields{reflect.ValueOf(c).Elem()} }

type statusWriter interface {
	http.ResponseWriter
	Status() int
}

func (g fields) writer() statusWriter {
	w, _ := reflect.TypeAssert[statusWriter](g.FieldByName("Writer"))
	return w
}

func (g fields) request() *http.Request {
	r, _ := reflect.TypeAssert[*http.Request](g.FieldByName("Request"))
	return r
}

func (g fields) countErrors() int { return g.FieldByName("Errors").Len() }

// enter gives the context the call's writer and request, until leave is called.
func (g fields) enter(w http.ResponseWriter, r *http.Request) (leave func()) {
	outerWriter, outerRequest := g.writer(), g.request()
	g.set(w, r)
	return func() { g.set(outerWriter, outerRequest) }
}

// selfKey is where package idempotent looks for a gin context's Request. gin
// answers it with the context since v1.8, and before that with what Set stored.
const selfKey = "_gin-gonic/gin/contextkey"

func (g fields) set(w http.ResponseWriter, r *http.Request) {
	g.FieldByName("Writer").Set(reflect.ValueOf(w))
	g.FieldByName("Request").Set(reflect.ValueOf(r))
	if c, ok := reflect.TypeAssert[interface{ Set(key string, value any) }](g.Addr()); ok {
		c.Set(selfKey, struct{ Request *http.Request }{r})
	}
}
