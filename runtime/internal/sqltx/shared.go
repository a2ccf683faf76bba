package sqltx

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// This file has what the transaction on pgx uses too.

// Grace puts the limits on a transaction after the method's own timeout, so that
// they only end that of a method or a process that has stopped.
const Grace = time.Second

// Errors of a transaction that committed nothing.
var (
	ErrChanged = errors.New("the record changed during the transaction")
	ErrOverdue = errors.New("the transaction outlived its timeout, and was rolled back")
)

// A Limit ends a transaction whose method has not returned in time.
type Limit struct {
	timer *time.Timer
	once  sync.Once
	err   error
}

// Start calls end after timeout and [Grace], unless Stop comes first.
func (l *Limit) Start(timeout time.Duration, end func() error) {
	l.timer = time.AfterFunc(timeout+Grace, func() { l.once.Do(func() { l.err = errors.Join(ErrOverdue, end()) }) })
}

// Stop returns [ErrOverdue], with the error of end, if it comes too late.
func (l *Limit) Stop() error {
	l.timer.Stop()
	l.once.Do(func() {})
	return l.err
}

// CheckWrites fails unless ws has a record for each held key, if there are any.
func CheckWrites(held, ws []storage.Write) error {
	if len(held) > 0 && !slices.EqualFunc(held, ws, func(a, b storage.Write) bool { return a.ID == b.ID }) {
		return errors.New("a commit needs one record for each key that the transaction holds, in order")
	}
	return nil
}

// Writes returns w, which may be nil, as a list.
func Writes(w *storage.Write) []storage.Write {
	if w == nil {
		return nil
	}
	return []storage.Write{*w}
}

// HasFailure reports whether ws stores a final error, which a passing fault may have caused.
func HasFailure(ws []storage.Write) bool {
	return slices.ContainsFunc(ws, func(w storage.Write) bool { return w.Record.State == storage.StateFailed })
}

// Within returns when fn does or ctx ends. It is for Commit and Rollback, which a driver
// need not give up on a silent network.
func Within(ctx context.Context, fn func() error) error {
	done := make(chan error, 1)
	go func() { done <- fn() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
