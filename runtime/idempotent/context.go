package idempotent

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"reflect"
	"time"
)

type callKey struct{}

// A callContext is the caller's context, with the call added and cancellation
// taken away. As part of the call, it costs no allocation.
type callContext struct {
	values context.Context
	call   *call
}

func (*callContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*callContext) Done() <-chan struct{}       { return nil }
func (*callContext) Err() error                  { return nil }

func (c *callContext) Value(key any) any {
	if key == (callKey{}) {
		return c.call
	}
	return c.values.Value(key)
}

func callFrom(ctx context.Context) *call {
	c, _ := valueOf(ctx, callKey{}).(*call)
	return c
}

// valueOf is ctx.Value that also sees through gin's context. That does not pass
// look-ups on to its request's, and services hand it down as if it did.
func valueOf(ctx context.Context, key any) any {
	if v := ctx.Value(key); v != nil {
		return v
	}
	gin := reflect.Indirect(reflect.ValueOf(ctx.Value("_gin-gonic/gin/contextkey")))
	if gin.Kind() != reflect.Struct {
		return nil
	}
	if r := gin.FieldByName("Request"); r.Kind() == reflect.Pointer && !r.IsNil() {
		if request, ok := reflect.TypeAssert[interface{ Context() context.Context }](r); ok {
			return request.Context().Value(key)
		}
	}
	return nil
}

// withinCall reports whether ctx comes from a running method, at any depth, whose call matches.
func withinCall(ctx context.Context, match func(*call) bool) bool {
	for c := callFrom(ctx); c != nil; c = c.parent {
		if !c.over.Load() && match(c) {
			return true
		}
	}
	return false
}

// ResponseHeader returns the headers of the running method's response. They are
// stored and replayed with it, except that credentials, such as Set-Cookie and
// Authorization, go to the first caller only.
// Outside a wrapped call the result is a header that nobody reads.
func ResponseHeader(ctx context.Context) http.Header {
	c := callFrom(ctx)
	if c == nil {
		return http.Header{}
	}
	if c.header == nil {
		c.header = http.Header{}
	}
	return c.header
}

// DownstreamKey returns the idempotency key to give another system for the effect
// called name. It is the same in every attempt at a request, and differs between
// scopes, keys, operations, requests and names. It has the form of a UUID, which
// payment providers accept. For a call with no key, and outside a wrapped call,
// it is random.
func DownstreamKey(ctx context.Context, name string) string {
	c := callFrom(ctx)
	if c == nil {
		c = &call{op: new(operation)}
	}
	key := c.id.Key
	if key == "" {
		c.once.Do(func() { c.salt = rand.Text() })
		key = c.salt
	}
	u := sha256.Sum256(frame("idemgen downstream 1", c.id.Scope, key, c.op.name, string(c.hash.plain), name))
	u[6], u[8] = u[6]&0x0f|0x80, u[8]&0x3f|0x80 // version 8, RFC 9562 variant
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:16])
}
