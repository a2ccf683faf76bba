package idempotent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
)

// A step is a finished part of a leased method.
type step struct {
	Value json.RawMessage `json:"value,omitempty"` // absent if it could not be stored
}

var (
	errStepInTx   = errors.New("steps cannot be used inside a transaction: a rollback would forget the step and keep its effect")
	errStepTwice  = errors.New("the name was already used in this call, and each step needs its own")
	errStepName   = errors.New("the name must be non-empty UTF-8")
	errStepNoData = errors.New("it finished, but its result was too large to store or could not be encoded")
)

// Step runs fn as one part of a leased method, and stores its result under name.
// When the method runs again for the same key, a finished step returns that
// result and fn is not called. The result passes through JSON the first time
// too.
//
// A crash between fn's effect and the checkpoint leaves the step unfinished, so
// give the effect a [DownstreamKey]. Outside a wrapped call, Step just calls fn.
func Step[T any](ctx context.Context, name string, fn func(context.Context) (T, error)) (T, error) {
	return runStep(ctx, name, func(l *lease) (T, error) {
		value, err := fn(ctx)
		if err != nil || l == nil {
			return value, err
		}
		s, value, encodeErr := encodeStep(value)
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.returned.Load() {
			return value, stepError(name, errReturned)
		}
		if !l.fits(s) {
			s = step{}
		}
		// Even if the checkpoint fails, the attempt's last write will carry the step.
		l.remember(name, s)
		// An open TxStep may be waiting for this one, and may hold the only writer.
		if l.unstored = true; !l.inTx {
			err = l.checkpoint(ctx)
		}
		return value, stepError(name, errors.Join(encodeErr, err))
	})
}

// checkpoint stores the finished steps. l.mu must be held.
func (l *lease) checkpoint(ctx context.Context) error {
	_, err := l.replace(ctx, func() (draft, time.Duration) {
		return l.unfinished(StateProcessing, l.owner, l.steps), l.op.leaseFor
	})
	l.unstored = err != nil
	return err
}

func (l *lease) fits(s step) bool { return len(s.Value)+len(l.stored.Detail) <= l.op.maxStored }

// runStep calls do unless the step is finished. do gets no lease if there is
// nowhere to store the step.
func runStep[T any](ctx context.Context, name string, do func(*lease) (T, error)) (value T, err error) {
	c := callFrom(ctx)
	switch {
	case name == "" || !utf8.ValidString(name):
		return value, stepError(name, errStepName)
	case ownHold(ctx) != nil:
		return value, stepError(name, errStepInTx)
	case c == nil || c.held == nil:
		return do(nil)
	}
	l := c.held
	s, finished, err := l.startStep(name)
	switch {
	case err != nil:
		return value, stepError(name, err)
	case finished:
		return decodeStep[T](name, s)
	}
	if err = stepError(name, context.Cause(ctx)); err == nil {
		value, err = do(l)
	}
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.started, name) // the method may try the step again
	}
	return value, err
}

func (l *lease) startStep(name string) (s step, finished bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.returned.Load():
		return s, false, errReturned
	case l.started[name]:
		return s, false, errStepTwice
	case l.started == nil:
		l.started = map[string]bool{}
	}
	l.started[name] = true
	s, finished = l.steps[name]
	return s, finished, nil
}

// encodeStep returns what to store, and the value as a rerun would see it.
func encodeStep[T any](value T) (step, T, error) {
	data, err := json.Marshal(&value)
	if err != nil {
		return step{}, value, err
	}
	decoded, err := decodeJSON[T](data)
	if err != nil {
		return step{}, value, err
	}
	return step{Value: data}, decoded, nil
}

func decodeStep[T any](name string, s step) (T, error) {
	value, err := decodeJSON[T](s.Value)
	if s.Value == nil {
		err = errStepNoData
	}
	return value, stepError(name, err)
}

func stepError(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("idempotent: step %q: %w", name, err)
}
