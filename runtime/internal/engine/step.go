package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/idemgen/idemgen/runtime/internal/admission"
	"github.com/idemgen/idemgen/runtime/internal/record"
	"github.com/idemgen/idemgen/runtime/storage"
)

var (
	errStepInTx   = errors.New("steps cannot be used inside a transaction: a rollback would forget the step and keep its effect")
	errStepTwice  = errors.New("the name was already used in this call, and each step needs its own")
	errStepName   = errors.New("the name must be non-empty UTF-8")
	errStepNoData = errors.New("it finished, but its result was too large to store or could not be encoded")
	errReturned   = errors.New("the method has already returned")
)

// A StepFunc does a step, and returns its encoded result. done with an error means
// that the result cannot be encoded. tx is nil unless the step has a transaction.
type StepFunc func(ctx context.Context, tx Tx) (data []byte, done bool, err error)

// steps are those of one attempt. The lease's lock guards all but txTurns.
type steps struct {
	finished map[string]record.Step
	started  map[string]string // running or passed in this attempt, each with the step that it is inside
	unstored bool              // some that are finished are not in the store yet
	inTx     bool              // one with a transaction is running
	txTurns  admission.Queue   // two transactions would conflict over the record
}

func (s *steps) finish(name string, data []byte) {
	if s.finished == nil {
		s.finished = map[string]record.Step{}
	}
	step := record.Step{Value: data}
	for inner, outer := range s.started {
		if outer == name {
			step.Inner = append(step.Inner, inner)
		}
	}
	s.finished[name], s.unstored = step, true
}

// skipped names the finished steps that this attempt has not passed. To pass a step
// is also to pass those inside it.
func (s *steps) skipped() []string {
	if len(s.finished) == 0 {
		return nil
	}
	left := maps.Clone(s.finished)
	for passed := slices.Collect(maps.Keys(s.started)); len(passed) > 0; passed = passed[1:] {
		passed = append(passed, left[passed[0]].Inner...)
		delete(left, passed[0])
	}
	return slices.Sorted(maps.Keys(left))
}

// outerStep is the context's key for the name of the step whose function is running.
type outerStep struct{ *lease }

// Step runs fn and stores its result, unless an earlier attempt has.
func Step(ctx context.Context, name string, fn StepFunc) ([]byte, error) {
	return step(ctx, name, func(l *lease) ([]byte, error) {
		data, done, err := fn(context.WithValue(ctx, outerStep{l}, name), nil)
		if !done {
			return nil, err
		}
		if l != nil {
			err = errors.Join(err, l.storeStep(ctx, name, data))
		}
		return data, StepError(name, err)
	})
}

// step calls do unless the step is finished. do gets no lease if there is
// nowhere to store the step.
func step(ctx context.Context, name string, do func(*lease) ([]byte, error)) (data []byte, err error) {
	c := From(ctx)
	switch {
	case name == "" || !utf8.ValidString(name):
		return nil, StepError(name, errStepName)
	case ownTransaction(ctx) != nil:
		return nil, StepError(name, errStepInTx)
	case c == nil || c.lease == nil:
		return do(nil)
	}
	outer, _ := ctx.Value(outerStep{c.lease}).(string)
	if data, err = c.lease.startStep(name, outer); data != nil || err != nil {
		return data, StepError(name, err)
	}
	if err = StepError(name, context.Cause(ctx)); err == nil {
		data, err = do(c.lease)
	}
	if err != nil {
		c.StepFailed(name)
	}
	return data, err
}

// StepFailed says that the method of c got no result from a step. It has not passed
// that step, and may try it again.
func (c *Call) StepFailed(name string) {
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	delete(c.lease.steps.started, name)
}

// startStep returns the result of a step that is finished.
func (l *lease) startStep(name, outer string) ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	s, finished := l.steps.finished[name]
	switch _, started := l.steps.started[name]; {
	case l.returned.Load():
		return nil, errReturned
	case started:
		return nil, errStepTwice
	case finished && s.Value == nil:
		return nil, errStepNoData
	case l.steps.started == nil:
		l.steps.started = map[string]string{}
	}
	l.steps.started[name] = outer
	return s.Value, nil
}

// storeStep may fail: the attempt's last write will carry the step even so.
func (l *lease) storeStep(ctx context.Context, name string, data []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.returned.Load() {
		return errReturned
	}
	if !l.fits(data) {
		data = nil
	}
	if l.steps.finish(name, data); l.steps.inTx {
		return nil // that transaction may be waiting for this step, and hold the only writer
	}
	return l.checkpoint(ctx)
}

func (l *lease) fits(data []byte) bool {
	return len(data)+len(l.stored.Detail) <= l.call.engine.MaxStored
}

// checkpoint stores the finished steps. l.mu must be held.
func (l *lease) checkpoint(ctx context.Context) error {
	_, err := l.replace(ctx, func() storage.Write { return l.withSteps(l.steps.finished) })
	l.steps.unstored = err != nil
	return err
}

func (l *lease) withSteps(finished map[string]record.Step) storage.Write {
	return l.next(l.call.Unfinished(storage.StateProcessing, finished, nil), l.call.op.lease)
}

// StepError names the step in err, if there is one.
func StepError(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("idempotent: step %q: %w", name, err)
}
