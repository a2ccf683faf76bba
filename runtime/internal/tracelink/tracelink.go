// Package tracelink lets an observer link an attempt in the background to the span
// of the call that stored its request.
package tracelink

import "context"

// A Link names spans in a form of the observer's choosing.
type Link struct {
	First  string // the stored one, if the attempt is in the background
	Parent string // what the observer wants stored for this call
}

type key struct{}

// With returns the context that an observer gets for a call whose request is stored.
func With(ctx context.Context, l *Link) context.Context { return context.WithValue(ctx, key{}, l) }

// From returns nil for any other call.
func From(ctx context.Context) *Link {
	l, _ := ctx.Value(key{}).(*Link)
	return l
}
