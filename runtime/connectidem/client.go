package connectidem

import (
	"context"
	"fmt"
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
			in := client.Intent(req.Spec().Procedure, req.Any(), req.Header().Values)
			if in == nil {
				res, err = next(ctx, req)
				return res, rpc.NoteFailure(ctx, err)
			}
			if req = withMessage(req, in.Message); in.Header != "" {
				req.Header().Set(in.Header, in.Value)
				defer req.Header().Del(in.Header) // the caller may send the request again, as a new intent
			}
			unresolved, err := client.Do(ctx, in, func() (_ *spb.Status, err error) {
				res, err = next(ctx, req)
				return statusOf(err), err
			})
			if unresolved != nil {
				return nil, unresolved
			}
			return res, err
		}
	}), nil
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
