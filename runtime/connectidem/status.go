package connectidem

import (
	"errors"

	"connectrpc.com/connect"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/internal/rpc"
)

// Statuses is for generated code. With it, a *connect.Error that a method returns decides
// the outcome by its code.
var Statuses = &problem.StatusReader{Read: read}

func read(err error) problem.Status {
	e, _ := err.(*connect.Error) //nolint:errorlint // the caller unwraps
	if e == nil {
		return nil
	}
	if _, stands := e.Unwrap().(message); stands { //nolint:errorlint // it stands for its cause
		return nil
	}
	return rpc.Read(statusOf(e), connect.IsWireError(e))
}

func statusOf(err error) *spb.Status {
	e, _ := errors.AsType[*connect.Error](err)
	if e == nil {
		return nil
	}
	s := &spb.Status{Code: int32(e.Code()), Message: e.Message()}
	for _, d := range e.Details() {
		s.Details = append(s.Details, &anypb.Any{TypeUrl: "type.googleapis.com/" + d.Type(), Value: d.Bytes()})
	}
	return s
}

// Error turns the error of a direct call into what a handler returns. A *connect.Error
// that the method returned comes back with its details. Any other error gets the code
// that fits it, and its cause stays on the server. Error(nil) is nil.
func Error(err error) error {
	if err == nil {
		return nil
	}
	return errorOf(err)
}

func errorOf(err error) *connect.Error {
	s := rpc.Status(err)
	e := connect.NewError(connect.Code(s.GetCode()), message{s.GetMessage(), err})
	for _, d := range s.GetDetails() {
		detail, _ := connect.NewErrorDetail(d) // it takes an Any as it is
		e.AddDetail(detail)
	}
	return e
}

// A message is sent as its text, and matches its cause.
type message struct {
	text  string
	cause error
}

func (m message) Error() string { return m.text }
func (m message) Unwrap() error { return m.cause }

// Own marks a *connect.Error as the method's own answer, and not another service's, so
// that its code alone decides the outcome. Own(nil) is nil.
//
// A client makes some errors by itself, as for a proxy's 403, and they look like a
// handler's. So without Own, none lets a leased method run again that must run only once.
func Own(err error) error {
	if err == nil {
		return nil
	}
	return problem.OwnStatus{Err: err, Reader: Statuses}
}
