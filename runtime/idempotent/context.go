package idempotent

import (
	"context"
	"net/http"

	"github.com/idemgen/idemgen/runtime/internal/engine"
)

// ResponseHeader returns the headers of the running method's response. They are
// stored and replayed with it, except that credentials, such as Set-Cookie and
// Authorization, go to the first caller only. Outside a wrapped call the result
// is a header that nobody reads.
//
// The headers are stored as UTF-8. Any header whose name suggests a credential, such as
// X-Auth-Token, counts as a credential.
func ResponseHeader(ctx context.Context) http.Header {
	c := engine.From(ctx)
	if c == nil {
		return http.Header{}
	}
	if c.Header == nil {
		c.Header = http.Header{}
	}
	return c.Header
}

// SetStatus chooses the HTTP status of the running method's success, in place of its
// status= option. It is stored and replayed. A status that is not from 200 to 299, or
// is 204 or 205 beside a result, is logged and ignored. Outside a wrapped call
// SetStatus does nothing.
//
// The OpenAPI document shows only status=. Set the status and headers outside any [Step],
// because a later attempt skips finished steps.
func SetStatus(ctx context.Context, status int) {
	if c := engine.From(ctx); c != nil {
		c.Status = status
	}
}

// DownstreamKey returns the idempotency key to give another system for the effect
// called name. It is the same in every attempt at a request, and differs between
// scopes, keys, operations, requests and names. It has the form of a UUID, which
// payment providers accept. For a call with no key, and outside a wrapped call,
// it is random.
//
// Warning: For a job in an outbox, call DownstreamKey in the method, and put the key in
// the job. In the worker it is random on each run, so the customer could be charged twice.
func DownstreamKey(ctx context.Context, name string) string {
	return engine.From(ctx).DownstreamKey(name)
}

// TxFrom returns the transaction of the running method or [TxStep]. It is how a
// method with tx=pgx gets its pgx.Tx, and one with tx=sql its *sql.Tx.
func TxFrom[TX any](ctx context.Context) (tx TX, ok bool) {
	return engine.Handle[TX](engine.TxFrom(ctx))
}

// AfterCommit has fn called once the running method's transaction has committed,
// before its caller is answered. fn is not called after a rollback or for a
// replay, and a crash can lose it: what must happen belongs in an outbox table.
// Outside a transaction, fn is called at once.
func AfterCommit(ctx context.Context, fn func(context.Context)) { engine.AfterCommit(ctx, fn) }
