package problem

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/machine"
)

// A Status says what the error of an RPC library means after that run. own says that an
// [OwnStatus] is around it. It returns nil if the error may be another service's.
type Status func(run Run, own bool) (*Problem, machine.End)

// A StatusReader knows the errors of one RPC library. That library's package has it, so
// that no other program links the library.
type StatusReader struct {
	// Read returns the [Status] that an error is, without unwrapping it, or nil.
	Read func(error) Status
	// Watch, unless it is nil, returns a context that sets called when a client uses it.
	Watch func(ctx context.Context, called *atomic.Bool) context.Context
}

// With returns the table for a method that may return the errors of those libraries.
func (t Table) With(readers []*StatusReader) *Table {
	t.readers = readers
	return &t
}

// OwnStatus marks a status as the method's own answer.
type OwnStatus struct {
	Err    error
	Reader *StatusReader
}

func (e OwnStatus) Error() string { return e.Err.Error() }
func (e OwnStatus) Unwrap() error { return e.Err }

// A Run is what is known about the method that returned an error.
type Run struct {
	AsksAgain bool // it has set Retry-After
	CalledRPC bool // it has called a gRPC service, whose statuses look like its own
	Leased    bool // nothing undoes its effects
	RunsOnce  bool // and a second run could repeat them
}

// outermost returns the first error in a tree that says how it is to be treated, or the
// status that comes before it, and whether an [OwnStatus] is around that.
func outermost(err error, readers []*StatusReader) (_ classified, _ Status, own bool) {
	for _, reader := range readers {
		if s := reader.Read(err); s != nil {
			return nil, s, false
		}
	}
	switch e := err.(type) { //nolint:errorlint // this is the unwrapping
	case classified:
		return e, nil, false
	case OwnStatus:
		own, readers = true, append(slices.Clip(readers), e.Reader)
	}
	for _, inner := range inside(err) {
		if c, s, ownInside := outermost(inner, readers); c != nil || s != nil {
			return c, s, own || ownInside
		}
	}
	return nil, nil, false
}

// inside returns what [errors.As] would look at next: what err's own As method
// reveals, and then what err wraps.
func inside(err error) (all []error) {
	if e, ok := err.(interface{ As(any) bool }); ok {
		var first error
		if e.As(&first) && reflect.TypeOf(first) != reflect.TypeOf(err) { // it may answer with itself
			all = append(all, first)
		}
		if c := classified(nil); e.As(&c) {
			all = append(all, c)
		} else if p := (*Problem)(nil); e.As(&p) {
			all = append(all, p)
		}
	}
	switch e := err.(type) { //nolint:errorlint // this is the unwrapping
	case interface{ Unwrap() error }:
		return append(all, e.Unwrap())
	case interface{ Unwrap() []error }:
		return append(all, e.Unwrap()...)
	}
	return all
}

// classify is [Table.Classify] for a status.
func (s Status) classify(err error, run Run, own bool) (*Problem, machine.End) {
	p, end := s(run, own)
	if p == nil {
		return New(contract.Internal, fmt.Errorf("%w (this may be another service's status; if it is the method's own, return it through Own)", err)), machine.Uncertain
	}
	if end == machine.Failed && run.AsksAgain {
		end = machine.Unused
	}
	p.cause, p.temporary = err, end != machine.Failed
	return p, end
}
