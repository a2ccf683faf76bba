// Package sqltx is the transaction of the stores on database/sql.
//
// Nothing stops a method from committing a *sql.Tx. So the claim is written before
// the method runs, and an early commit leaves a record that never runs again.
package sqltx

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A Dialect is one database's part of one transaction. Its Commit and Rollback
// return [sql.ErrTxDone] if the method has ended the transaction, and they cannot tell how.
type Dialect interface {
	storage.PooledTx
	// Read reads a key outside the transaction.
	Read(ctx context.Context, id storage.ID) (storage.View, error)
	// Begin gives life to BeginTx, and returns the transaction even if a later step
	// fails. It is called again after a refused claim.
	Begin(ctx, life context.Context) (*sql.Tx, error)
	// Claim applies w in the transaction, unless a rival has the key or has changed it.
	Claim(ctx context.Context, w storage.Write) (ok bool, err error)
	// Fault returns the passing fault that a statement of the method has met, or nil.
	Fault() error
	// Commit applies ws, which expect the claims if there are any, and commits.
	Commit(ctx context.Context, ws []storage.Write) error
	// Rollback also reports what makes the method's answer unfit to store.
	Rollback(ctx context.Context) error
	// Release calls end once no commit is under way, and gives the connection back.
	Release(end func())
	// Explain names the store in an error, and passes nil on.
	Explain(err error) error
}

type tx struct {
	Dialect
	inner  *sql.Tx
	cancel context.CancelFunc // rolls inner back
	held   []storage.Write
	limit  Limit
}

// Begin implements [storage.TxStore] on d.
func Begin(ctx context.Context, d Dialect, timeout time.Duration) (storage.Tx[*sql.Tx], error) {
	t := &tx{Dialect: d}
	if err := t.begin(ctx); err != nil {
		t.close(ctx)
		return nil, d.Explain(err)
	}
	return t.start(ctx, timeout), nil
}

// ClaimAll implements [storage.BatchStore] on d. readFirst is for keys that are
// likely to be taken, or a database where beginning means waiting.
func ClaimAll(ctx context.Context, d Dialect, claims []storage.Write, timeout time.Duration, readFirst bool) (_ storage.BatchTx[*sql.Tx], _ []storage.View, err error) {
	t, views := &tx{Dialect: d}, make([]storage.View, len(claims))
	if readFirst {
		err = t.read(ctx, claims, views)
	}
	for err == nil && slices.ContainsFunc(views, storage.View.Free) {
		var claimed bool
		if claimed, err = t.claim(ctx, claims, views); claimed {
			return t.start(ctx, timeout), views, nil
		}
		if err == nil {
			err = Within(ctx, t.inner.Rollback)
			t.cancel()
		}
		if err == nil {
			err = t.read(ctx, claims, views)
		}
	}
	t.close(ctx)
	return nil, views, d.Explain(err)
}

// claim begins, and writes the claims whose views are free. It marks the views of
// those that are refused as locked, and reports whether none was.
func (t *tx) claim(ctx context.Context, claims []storage.Write, views []storage.View) (bool, error) {
	if err := t.begin(ctx); err != nil {
		return false, err
	}
	t.held = nil
	all := true
	for i, claim := range claims {
		if claim.Expect = views[i].Revision(); views[i].Free() {
			ok, err := t.Claim(ctx, claim)
			t.held, views[i].Locked, all = append(t.held, claim), !ok, all && ok
			if state := sqlstate.Of(err); state == "40001" || state == "40P01" { // a conflict with a rival
				return false, nil
			} else if err != nil {
				return false, err
			}
		}
	}
	return all, nil
}

// read renews the vacant views. A refused key whose record has not changed is a
// rival's, and stays locked.
func (t *tx) read(ctx context.Context, claims []storage.Write, views []storage.View) (err error) {
	for i := 0; i < len(views) && err == nil; i++ {
		if old := views[i]; old.Vacant() {
			views[i], err = t.Read(ctx, claims[i].ID)
			views[i].Locked = views[i].Locked || old.Locked && views[i].Revision() == old.Revision()
		}
	}
	return err
}

func (t *tx) begin(ctx context.Context) (err error) {
	// database/sql rolls back when the context of BeginTx ends.
	life, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, cancel)
	t.cancel = cancel
	if t.inner, err = t.Begin(ctx, life); !stop() {
		return ctx.Err()
	}
	return err
}

// start sets the limit, after which the connection goes back to the pool although
// the method has not returned. A *sql.Tx may be ended while it is in use.
func (t *tx) start(ctx context.Context, timeout time.Duration) *tx {
	t.limit.Start(timeout, func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Grace)
		defer cancel()
		defer t.close(ctx)
		return t.undo(ctx)
	})
	return t
}

func (t *tx) Handle() *sql.Tx { return t.inner }

func (t *tx) Commit(ctx context.Context, w *storage.Write) error { return t.CommitAll(ctx, Writes(w)) }

func (t *tx) CommitAll(ctx context.Context, ws []storage.Write) error {
	if err := t.limit.Stop(); err != nil {
		return t.Explain(err)
	}
	defer t.close(ctx)
	if err := CheckWrites(t.held, ws); err != nil {
		return t.Explain(err)
	}
	if HasFailure(ws) && t.Fault() != nil {
		return t.Explain(cmp.Or(t.undo(ctx), storage.ErrTxAborted))
	}
	ws = slices.Clone(ws)
	for i, claim := range t.held {
		ws[i].Expect = claim.Record.Revision
	}
	err := t.Dialect.Commit(ctx, ws)
	if errors.Is(err, sql.ErrTxDone) {
		err = cmp.Or(t.endedEarly(ctx), storage.ErrTxAborted)
	}
	return t.Explain(err)
}

func (t *tx) Rollback(ctx context.Context) error {
	if err := t.limit.Stop(); err != nil {
		return t.Explain(err)
	}
	defer t.close(ctx)
	return t.Explain(t.undo(ctx))
}

func (t *tx) undo(ctx context.Context) error {
	defer context.AfterFunc(ctx, t.cancel)()
	err := t.Dialect.Rollback(ctx)
	if errors.Is(err, sql.ErrTxDone) {
		return cmp.Or(t.endedEarly(ctx), t.Fault())
	}
	return err
}

// endedEarly returns nil if the method called Rollback and not Commit, which shows
// in that the claims are gone.
func (t *tx) endedEarly(ctx context.Context) error {
	if len(t.held) == 0 {
		return storage.ErrTxEnded
	}
	view, err := t.Read(ctx, t.held[0].ID)
	if err == nil && view.Revision() == t.held[0].Record.Revision {
		return storage.ErrTxEnded
	}
	return err
}

// abort rolls back within ctx, to which database/sql's Rollback is not bound.
func (t *tx) abort(ctx context.Context) error {
	if t.inner == nil {
		return nil
	}
	defer t.cancel()
	defer context.AfterFunc(ctx, t.cancel)()
	return t.inner.Rollback()
}

func (t *tx) close(ctx context.Context) {
	t.Release(func() { _ = t.abort(ctx) }) // fails if the transaction is already over
}
