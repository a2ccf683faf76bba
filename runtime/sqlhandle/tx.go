package sqlhandle

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/idemgen/idemgen/runtime/internal/handle"
)

// A Tx is a transaction, or a savepoint inside a call. It fits sqlc's DBTX.
type Tx struct {
	tx        *sql.Tx
	savepoint string // empty outside a call
	readOnly  bool   // inside a call on MySQL, where it needs no savepoint
	done      atomic.Bool
}

var savepoints atomic.Uint64

// BeginTx starts a transaction, or a savepoint inside a call. What a savepoint
// commits becomes lasting when the call commits. It fails if o asks for a
// stricter isolation level than the call has.
//
// On MySQL it also fails for a weaker level, unless the call is serializable. There a
// read-only Tx inside a call refuses ExecContext, and the server refuses nothing.
func (db *DB) BeginTx(ctx context.Context, o *sql.TxOptions) (*Tx, error) {
	ctx, q := db.choose(ctx)
	if call, inCall := q.(*sql.Tx); inCall {
		return db.beginInCall(ctx, call, cmp.Or(o, new(sql.TxOptions)))
	}
	tx, err := db.pool.BeginTx(ctx, o)
	if err != nil {
		return nil, err
	}
	return &Tx{tx: tx}, nil
}

func (db *DB) beginInCall(ctx context.Context, call *sql.Tx, o *sql.TxOptions) (*Tx, error) {
	if *o != (sql.TxOptions{}) && db.isMySQL(ctx, call) {
		return beginOnMySQL(ctx, call, o)
	}
	err := handle.CheckIsolation(o.Isolation.String(), func(level *string) error { return call.QueryRowContext(ctx, handle.ShowIsolation).Scan(level) })
	if err != nil {
		return nil, err
	}
	return beginSavepoint(ctx, call, o)
}

func beginSavepoint(ctx context.Context, call *sql.Tx, o *sql.TxOptions) (*Tx, error) {
	t := &Tx{tx: call, savepoint: fmt.Sprint("SAVEPOINT idemgen_", savepoints.Add(1))}
	if _, err := call.ExecContext(ctx, t.savepoint); err != nil {
		return nil, err
	}
	if o.ReadOnly {
		if _, err := call.ExecContext(ctx, handle.SetReadOnly); err != nil {
			return nil, errors.Join(fmt.Errorf("sqlhandle: making a savepoint read-only: %w", err), t.Rollback())
		}
	}
	return t, nil
}

// Commit is [sql.Tx.Commit].
func (t *Tx) Commit() error {
	if t.savepoint == "" && !t.readOnly {
		return t.tx.Commit()
	}
	if t.done.Swap(true) {
		return sql.ErrTxDone
	}
	if err := t.send("RELEASE "); err != nil {
		return errors.Join(err, t.undo()) // a failed commit ends a transaction too
	}
	return nil
}

// Rollback is [sql.Tx.Rollback].
func (t *Tx) Rollback() error {
	if t.savepoint == "" && !t.readOnly {
		return t.tx.Rollback()
	}
	if t.done.Swap(true) {
		return sql.ErrTxDone
	}
	return t.undo()
}

func (t *Tx) undo() error {
	if err := t.send("ROLLBACK TO "); err != nil {
		return err
	}
	return t.send("RELEASE ")
}

func (t *Tx) send(verb string) error {
	if t.readOnly {
		return nil
	}
	_, err := t.tx.ExecContext(context.Background(), verb+t.savepoint)
	return err
}

// check keeps a statement from reaching the call's transaction once the savepoint has ended.
func (t *Tx) check(ctx context.Context) context.Context {
	if t.done.Load() {
		return handle.Refuse(ctx, sql.ErrTxDone)
	}
	return ctx
}

// ExecContext is [sql.Tx.ExecContext].
func (t *Tx) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	if t.readOnly {
		return nil, errors.New("sqlhandle: ExecContext in a read-only transaction")
	}
	return t.tx.ExecContext(t.check(ctx), query, args...)
}

// QueryContext is [sql.Tx.QueryContext].
func (t *Tx) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return t.tx.QueryContext(t.check(ctx), query, args...)
}

// QueryRowContext is [sql.Tx.QueryRowContext].
func (t *Tx) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return t.tx.QueryRowContext(t.check(ctx), query, args...)
}

// PrepareContext is [sql.Tx.PrepareContext].
func (t *Tx) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	return t.tx.PrepareContext(t.check(ctx), query)
}
