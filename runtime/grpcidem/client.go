package grpcidem

import (
	"context"
	"fmt"
	"maps"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/idemgen/idemgen/runtime/internal/rpc"
)

// A ClientConfig says which calls get keys. Only Methods is required. Its fields are:
//
//	// Methods are as in Config. Name only those whose server honours keys:
//	// any other would repeat its effect.
//	Methods    []string
//	KeyField   string        // as in Config
//	KeyHeader  string        // the default is "idempotency-key"
//	MaxElapsed time.Duration // how long after the first attempt another may start; the default is a minute
//	MaxTries   uint          // the first included; the default is no limit
type ClientConfig = rpc.ClientConfig

// NewClientInterceptor treats each call as one intent. It keeps the call's key, or makes
// a UUID for it, and sends the call again under that key after UNAVAILABLE or
// in-progress. An error that is not final keeps its status, and also holds a
// *client.UnresolvedError with the key.
//
// In a protected method it never sends the key of the call being served. A call that has
// no other key fails with INTERNAL; give it one from idempotent.DownstreamKey.
//
// A UUID that it makes goes in the metadata, and in request_id of a copy of the message.
// The back-off is that of package client. An error is final if the server sent it, with
// INVALID_ARGUMENT, NOT_FOUND, ALREADY_EXISTS, FAILED_PRECONDITION or OUT_OF_RANGE. If
// Connect or a later interceptor makes such a code by itself, the caller gets INTERNAL.
func NewClientInterceptor(c ClientConfig) (grpc.UnaryClientInterceptor, error) {
	client, err := rpc.NewClient(c)
	if err != nil {
		return nil, fmt.Errorf("grpcidem: %w", err)
	}
	return func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		md, _ := metadata.FromOutgoingContext(ctx)
		in, err := client.Intent(ctx, method, req, md.Get, func(name string) []string { return metadata.ValueFromIncomingContext(ctx, name) })
		if err != nil {
			return rpc.NoteFailure(ctx, status.Error(codes.Internal, err.Error()))
		}
		if in == nil {
			return rpc.NoteFailure(ctx, invoke(ctx, method, req, reply, conn, opts...))
		}
		md = md.Copy()
		maps.Copy(md, in.Headers)
		ctx = metadata.NewOutgoingContext(ctx, md)
		unresolved, err := client.Do(ctx, in, func() (*spb.Status, error) {
			err := invoke(ctx, method, in.Message, reply, conn, opts...)
			return status.Convert(err).Proto(), err
		})
		if unresolved != nil {
			return statusError{status.Convert(err), unresolved}
		}
		return err
	}, nil
}
