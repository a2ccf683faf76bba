package problem

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/machine"
)

// A Status is the error of an RPC library.
type Status struct {
	Problem *Problem
	End     machine.End // what its code means, if it is the method's own
	Remote  bool        // it is known to be another service's
}

// StatusReaders each return the [Status] in an error's chain, or nil. The package
// for an RPC library adds its own, so that no other program links that library.
var StatusReaders []func(error) *Status

// OwnStatus marks a status as the method's own answer.
type OwnStatus struct{ Err error }

func (e OwnStatus) Error() string { return e.Err.Error() }
func (e OwnStatus) Unwrap() error { return e.Err }

// A Run is what is known about the method that returned an error.
type Run struct {
	AsksAgain bool // it has set Retry-After
	CalledRPC bool // it has called a gRPC service, whose statuses look like its own
	Leased    bool // nothing undoes its effects
	RunsOnce  bool // and a second run could repeat them
}

func statusIn(err error) *Status {
	for _, read := range StatusReaders {
		if s := read(err); s != nil {
			return s
		}
	}
	return nil
}

// classifyStatus is [Table.Classify] for an error that is no Problem. No library says
// for certain that a status is not another service's, so only [OwnStatus] lets a
// method run again that must not run twice.
func classifyStatus(err error, run Run) (*Problem, machine.End) {
	s := statusIn(err)
	if s == nil {
		return New(contract.Internal, err), machine.Uncertain
	}
	p, end := Filled(s.Problem), s.End
	switch _, own := errors.AsType[OwnStatus](err); {
	case own:
	case s.Remote || run.CalledRPC && run.Leased:
		return New(contract.Internal, fmt.Errorf("%w (this may be another service's status; if it is the method's own, return it through Own)", err)), machine.Uncertain
	case run.CalledRPC:
		end = machine.Uncertain
	case end == machine.Retry && run.RunsOnce:
		p.Status, p.Title, end = http.StatusConflict, http.StatusText(http.StatusConflict), machine.Failed
	}
	if end == machine.Failed && run.AsksAgain {
		end = machine.Unused
	}
	p.cause, p.temporary = err, end != machine.Failed
	return p, end
}
