package connectidem

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"reflect"

	"connectrpc.com/connect"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/idemgen/idemgen/runtime/internal/rpc"
)

// A ClientConfig is the same type as grpcidem.ClientConfig, which lists its fields. Only
// Methods is required.
type ClientConfig = rpc.ClientConfig

// NewClientInterceptor treats each call as one intent, with one key for all its retries.
// An error that is not final is inside a *client.UnresolvedError, which holds the key.
// Only an error that the server sent can be final.
//
// In a protected method it never sends the key of the call being served. A call that has
// no other key fails with INTERNAL; give it one from idempotent.DownstreamKey.
func NewClientInterceptor(c ClientConfig) (connect.Interceptor, error) {
	client, err := rpc.NewClient(c)
	if err != nil {
		return nil, fmt.Errorf("connectidem: %w", err)
	}
	return connect.UnaryInterceptorFunc(func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, req connect.AnyRequest) (res connect.AnyResponse, err error) {
			if !req.Spec().IsClient {
				return next(ctx, req)
			}
			in, err := client.Intent(ctx, req.Spec().Procedure, req.Any(), req.Header().Values, incoming(ctx).Values)
			if err != nil {
				return nil, rpc.NoteFailure(ctx, connect.NewError(connect.CodeInternal, err))
			}
			if in == nil {
				res, err = next(ctx, req)
				return res, rpc.NoteFailure(ctx, err)
			}
			req = withMessage(req, in.Message)
			defer replace(req.Header(), in.Headers)() // the caller may send the request again, as a new intent
			unresolved, err := client.Do(ctx, in, func() (_ *spb.Status, err error) {
				// Connect makes an INVALID_ARGUMENT of a response that it cannot read.
				if res, err = next(ctx, req); rpc.IsFinal(statusOf(err)) && !connect.IsWireError(err) {
					err = connect.NewError(connect.CodeInternal, fmt.Errorf("the server did not send this error: %w", err))
				}
				return statusOf(err), err
			})
			if unresolved != nil {
				return nil, unresolved
			}
			return res, err
		}
	}), nil
}

func incoming(ctx context.Context) http.Header {
	if info, ok := connect.CallInfoForHandlerContext(ctx); ok {
		return info.RequestHeader()
	}
	return nil
}

// replace gives h other values under some names, until restore is called.
func replace(h http.Header, with map[string][]string) (restore func()) {
	before := maps.Clone(h)
	for name, values := range with {
		h[http.CanonicalHeaderKey(name)] = values
	}
	return func() {
		for name := range with {
			h.Del(name)
		}
		maps.Copy(h, before)
	}
}

// withMessage returns a copy of a *connect.Request, which shares its headers.
func withMessage(req connect.AnyRequest, message proto.Message) connect.AnyRequest {
	if req.Any() == message {
		return req
	}
	copied := reflect.New(reflect.TypeOf(req).Elem())
	copied.Elem().Set(reflect.ValueOf(req).Elem())
	copied.Elem().FieldByName("Msg").Set(reflect.ValueOf(message))
	req, _ = reflect.TypeAssert[connect.AnyRequest](copied)
	return req
}
