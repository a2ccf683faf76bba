package engine

import (
	"context"
	"crypto/rand"
	"reflect"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/record"
)

type callKey struct{}

// A callContext is the caller's context, with the call added and cancellation
// taken away.
type callContext struct{ call *Call }

func (*callContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (*callContext) Done() <-chan struct{}       { return nil }
func (*callContext) Err() error                  { return nil }

func (c *callContext) Value(key any) any {
	if key == (callKey{}) {
		return c.call
	}
	return c.call.caller.Value(key)
}

// From returns the innermost call of ctx, or nil.
func From(ctx context.Context) *Call {
	c, _ := valueOf(ctx, callKey{}).(*Call)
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

// Context returns the caller's values and the call, and is never cancelled.
func (c *Call) Context() context.Context { return &c.detached }

// HasKey reports whether key is that of c, which may be nil, or of a call around it.
// A call that is over counts, since a goroutine of its method may still be working.
func (c *Call) HasKey(key string) bool {
	return c != nil && (key != "" && c.ID.Key == key || c.parent.HasKey(key))
}

// Codec returns the codec for the steps of c, which may be nil.
func (c *Call) Codec() codec.Codec {
	if c == nil {
		return codec.Codec{}
	}
	return c.op.Codec
}

// DownstreamKey is random if c is nil or has no key.
func (c *Call) DownstreamKey(name string) string {
	if c == nil {
		c = new(Call)
	}
	if c.ID.Key == "" {
		c.saltOnce.Do(func() { c.salt = rand.Text() })
		return record.DownstreamKey(c.ID, c.Operation, []byte(c.salt), name)
	}
	return record.DownstreamKey(c.ID, c.Operation, c.Hash.Seed(), name)
}
