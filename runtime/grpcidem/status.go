package grpcidem

import (
	"context"
	"errors"
	"sync/atomic"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/internal/rpc"
)

// Statuses is for generated code. With it, a status that a method returns decides the
// outcome by its code.
var Statuses = &problem.StatusReader{Read: read, Watch: func(ctx context.Context, called *atomic.Bool) context.Context {
	return watched{ctx, called}
}}

// A watched context notices a client, which looks in it for its metadata.
type watched struct {
	context.Context
	called *atomic.Bool
}

func (w watched) Value(key any) any {
	if key == outgoingKey {
		w.called.Store(true)
	}
	return w.Context.Value(key)
}

// outgoingKey is the key that a client looks for.
var outgoingKey = func() (key any) {
	metadata.FromOutgoingContext(keyRecorder{context.Background(), &key})
	return key
}()

type keyRecorder struct {
	context.Context
	key *any
}

func (r keyRecorder) Value(key any) any {
	*r.key = key
	return nil
}

type hasStatus interface {
	error
	GRPCStatus() *status.Status
}

func read(err error) problem.Status {
	_, stands := err.(statusError) //nolint:errorlint // it stands for its cause
	e, ok := err.(hasStatus)       //nolint:errorlint // the caller unwraps
	if !ok || stands {
		return nil
	}
	return rpc.Read(e.GRPCStatus().Proto(), false)
}

// Status turns the error of a direct call into what a handler returns. A status that
// the method returned comes back with its details. Any other error gets the code that
// fits it, and its cause stays on the server. Status(nil) is nil.
func Status(err error) error {
	if err == nil {
		return nil
	}
	return statusError{status.FromProto(rpc.Status(err)), err}
}

// A statusError is sent as its status, and matches its cause.
type statusError struct {
	status *status.Status
	cause  error
}

func (e statusError) Error() string              { return e.status.Err().Error() }
func (e statusError) GRPCStatus() *status.Status { return e.status }
func (e statusError) Unwrap() error              { return e.cause }

// Own marks a status as the method's own answer, and not another service's, so that
// its code alone decides the outcome. Any other error is returned as it is.
//
// grpc-go does not show where a status came from. So without Own, a status never lets
// a leased method run again that must run only once, and it is not final if the method
// has called another gRPC service.
func Own(err error) error {
	if e, ok := errors.AsType[hasStatus](err); ok {
		return statusError{e.GRPCStatus(), problem.OwnStatus{Err: err, Reader: Statuses}}
	}
	return err
}
