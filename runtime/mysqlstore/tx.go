package mysqlstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/mysqlstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Begin implements [storage.TxStore].
func (s *Store) Begin(ctx context.Context, _ string, o storage.TxOptions) (storage.Tx[*sql.Tx], error) {
	t, err := s.openTx(ctx, o)
	if err != nil {
		return nil, err
	}
	t.keyless = true
	return sqltx.Begin(ctx, t, o.Timeout)
}

// Claim implements [storage.TxStore].
func (s *Store) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[*sql.Tx], storage.View, error) {
	tx, views, err := s.ClaimAll(ctx, []storage.Write{claim}, o)
	return tx, views[0], err
}

// ClaimAll implements [storage.BatchStore].
func (s *Store) ClaimAll(ctx context.Context, claims []storage.Write, o storage.TxOptions) (storage.BatchTx[*sql.Tx], []storage.View, error) {
	t, err := s.openTx(ctx, o)
	if err != nil {
		return nil, make([]storage.View, len(claims)), err
	}
	guess := s.recent.Guess(claims[0].ID)
	held, views, err := sqltx.ClaimAll(ctx, t, claims, o.Timeout, guess.Likely)
	guess.Learn(views[0].Record != nil)
	return held, views, err
}

func (s *Store) openTx(ctx context.Context, o storage.TxOptions) (t *tx, err error) {
	t = &tx{store: s, options: o, prepared: s.prepare(ctx)}
	t.session, err = s.open(ctx, 0)
	return t, explain(err)
}

// A tx is a method's transaction, and the [sqltx.Dialect] of MySQL.
//
// A deadlock rolls a transaction back, and many statements commit it, all unknown to
// database/sql. The first row that it wrote is the witness: if that is gone the
// transaction was rolled back, and if others can see it, it was committed.
type tx struct {
	transaction
	store    *Store
	options  storage.TxOptions
	prepared prepared
	keyless  bool // it has no claim, so its witness is a row that it deletes before the commit
	witness  storage.Write
	started  time.Time
}

var errRolledBack = errors.New("the server rolled the transaction back, as it does after a deadlock")

func (t *tx) Pool() any               { return t.pool.db }
func (t *tx) Explain(err error) error { return explain(err) }
func (t *tx) Release(end func())      { t.release(context.Background(), end) }
func (t *tx) limit() time.Duration    { return t.options.Timeout + sqltx.Grace }

// Fault is nil: the faults that can be seen end the transaction, which Commit and Rollback notice.
func (t *tx) Fault() error { return nil }

// Read comes before Begin, or after sqltx has rolled a refused claim back.
func (t *tx) Read(ctx context.Context, id storage.ID) (storage.View, error) {
	t.over = t.unsound
	if err := t.leave(ctx); err != nil {
		return storage.View{}, err
	}
	return t.read(ctx, id)
}

func (t *tx) Begin(ctx, life context.Context) (*sql.Tx, error) {
	t.witness = storage.Write{}
	err := t.begin(ctx, life, t.options.Isolation, t.limit())
	if t.started = time.Now(); err == nil && t.keyless {
		// No scope is spelt like this one. If the row is committed, the sweeper takes it.
		err = t.put(ctx, storage.Write{
			ID: storage.ID{Scope: "(transaction)", Key: rand.Text()}, TTL: t.limit() + time.Minute,
			Record: storage.Record{State: storage.StateRetryable, Revision: 1},
		})
	}
	return t.inner, err
}

func (t *tx) Claim(ctx context.Context, w storage.Write) (bool, error) {
	if w.Expect != 0 { // an UPDATE waits for its row before it tests anything
		name := t.lockName(w.ID)
		t.locks = append(t.locks, name)
		if taken, err := db.New(t.on(t.inner)).TryLock(ctx, name); !taken {
			return false, err
		}
	}
	err := t.put(ctx, w)
	if errors.Is(err, sqltx.ErrChanged) {
		return false, nil
	}
	return err == nil, err
}

// put applies w. The first write becomes the witness.
func (t *tx) put(ctx context.Context, w storage.Write) error {
	if err := checkLengths(w); err != nil {
		return err
	}
	if t.witness.Expect == 0 {
		t.witness = storage.Write{ID: w.ID, Expect: w.Record.Revision}
	}
	st, stmt := t.statementFor(w)
	if stmt == nil || !isSmall(w) {
		return t.change(ctx, st, 1)
	}
	n, err := execPrepared(ctx, t.inner.StmtContext(ctx, stmt), st)
	if number(err) == tooManyStatements { // each connection prepares it anew
		return t.change(ctx, st, 1)
	}
	return changed(n == 1, err)
}

func (t *tx) statementFor(w storage.Write) (*statement, *sql.Stmt) {
	if w.Expect != 0 {
		st := update([]storage.Write{w})
		if t.keyless && t.latest != "" { // a step's lease is renewed meanwhile
			st.prefix = t.latest
			return st, nil
		}
		return st, t.prepared.update
	}
	t.locks = append(t.locks, t.lockName(w.ID))
	return t.claim(w), t.prepared.insert
}

func (t *tx) change(ctx context.Context, st *statement, rows int) error {
	_, n, err := t.on(t.inner).write(ctx, st)
	return changed(n == rows, err)
}

// changed returns [sqltx.ErrChanged] for a statement that did not find all its rows as expected.
func changed(found bool, err error) error {
	if err == nil && !found {
		return sqltx.ErrChanged
	}
	return err
}

func (t *tx) Commit(ctx context.Context, ws []storage.Write) error {
	err := t.finish(ctx, ws)
	switch {
	case err != nil:
		return t.undo(ctx, err)
	case time.Since(t.started) >= t.limit(): // a limit may have undone a statement
		return t.undo(ctx, sqltx.ErrOverdue)
	}
	if err = t.end(ctx, t.inner.Commit); errors.Is(err, sql.ErrTxDone) {
		return storage.ErrTxEnded
	}
	return err
}

// finish does all that comes before the COMMIT.
func (t *tx) finish(ctx context.Context, ws []storage.Write) (err error) {
	if t.keyless {
		err = t.change(ctx, remove([]storage.Write{t.witness}), 1)
	} else {
		err = t.putAll(ctx, ws)
	}
	if errors.Is(err, sqltx.ErrChanged) { // nobody else can have changed its own rows
		return errRolledBack
	} else if err == nil && t.keyless {
		return t.putAll(ctx, ws)
	}
	return err
}

// putAll takes one statement for the answers of a batch, if they fit.
func (t *tx) putAll(ctx context.Context, ws []storage.Write) (err error) {
	if len(ws) > 1 && !slices.ContainsFunc(ws, func(w storage.Write) bool { return !isSmall(w) || checkLengths(w) != nil }) {
		if err := t.change(ctx, update(ws), len(ws)); !errors.Is(err, mysql.ErrPktTooLarge) {
			return err
		}
	}
	for i := 0; i < len(ws) && err == nil; i++ {
		if err = t.put(ctx, ws[i]); errors.Is(err, mysql.ErrPktTooLarge) && ws[i].Record.State.Final() {
			err = t.put(ctx, withoutAnswer(ws[i]))
		}
	}
	return err
}

func (t *tx) Rollback(ctx context.Context) error {
	revision, err := db.New(t.on(t.inner)).Hold(ctx, db.HoldParams{Scope: t.witness.ID.Scope, RecordKey: t.witness.ID.Key})
	if errors.Is(err, sql.ErrNoRows) || err == nil && revision != t.witness.Expect {
		err = errRolledBack
	}
	return t.undo(ctx, err)
}

// undo rolls back, and returns cause unless something of the method's may stand.
func (t *tx) undo(ctx context.Context, cause error) error {
	// The method has ended the transaction, and nothing shows how: a commit
	// after a deadlock would not have had the witness in it.
	if number(cause) == readOnlyTransaction || errors.Is(cause, sql.ErrTxDone) {
		return storage.ErrTxEnded
	}
	err := t.end(ctx, t.inner.Rollback)
	if err == nil {
		err = t.checkUndone(ctx)
	}
	if errors.Is(err, storage.ErrTxEnded) {
		return err
	}
	var view storage.View
	var readErr error
	if t.over {
		view, readErr = t.Read(ctx, t.witness.ID)
	} else {
		t.release(ctx, func() {})
		view, readErr = t.store.read(ctx, t.witness.ID)
	}
	if view.Revision() == t.witness.Expect {
		return storage.ErrTxEnded
	}
	return cmp.Or(cause, err, readErr)
}

// checkUndone reads the warning of a ROLLBACK that could not undo everything.
func (t *tx) checkUndone(ctx context.Context) error {
	var level, message string
	var code int
	switch err := t.conn.QueryRowContext(ctx, "SHOW WARNINGS").Scan(&level, &code, &message); {
	case code == incompleteRollback:
		return fmt.Errorf("%w: it wrote to a table that is not InnoDB, which cannot be rolled back", storage.ErrTxEnded)
	case errors.Is(err, sql.ErrNoRows):
		return nil
	default:
		return err
	}
}
