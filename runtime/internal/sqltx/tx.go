package sqltx

import (
	"context"
	"database/sql"
	"errors"

	"github.com/idemgen/idemgen/runtime/internal/guard"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A Target takes statements: it is a *sql.Conn or a *sql.Tx of the pool behind a handle.
type Target interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	PrepareContext(context.Context, string) (*sql.Stmt, error)
}

// A Tx is a call's transaction, which its method gets as a *sql.Tx of the handle.
type Tx struct {
	guard.Tx
	session session
	handle  *sql.Tx
	close   context.CancelFunc // ends handle
	own     *sql.DB            // that of handle, if it is for this transaction alone
	open    *rows              // the latest
}

type beginKey struct{}

// Start gives a method the transaction that the store has begun on target.
func (h Handle) Start(ctx context.Context, t *Tx, target Target, c guard.Config) (_ storage.BatchTx[*sql.Tx], err error) {
	if h.DB == nil { // a store has no Close, so it can keep no *sql.DB
		h.DB = openDB(&connector{pool: h.Pool})
		t.own = h.DB
	}
	var life context.Context
	life, t.close = context.WithCancel(context.Background())
	t.session.Target = target
	t.handle, err = h.DB.BeginTx(context.WithValue(life, beginKey{}, t), nil)
	if t.Start(c, (*txDriver)(t)); err != nil {
		return nil, errors.Join(c.Explain(err), t.Rollback(ctx))
	}
	return t, nil
}

// Handle implements [storage.Tx].
func (t *Tx) Handle() *sql.Tx { return t.handle }

// A txDriver is the [guard.Driver] of database/sql.
type txDriver Tx

func (*txDriver) Closed() error { return sql.ErrTxDone }

func (t *txDriver) Send(ctx context.Context, statement string) error {
	_, err := t.session.ExecContext(ctx, statement)
	return err
}

func (t *txDriver) Free(_ context.Context, ending bool) {
	if t.open != nil {
		t.open.detach(!ending)
		t.open = nil
	}
	if ending {
		t.session.closeStatements()
		if t.close(); t.own != nil {
			_ = t.own.Close() // it has nothing that can fail
		}
	}
}

// Begin is BeginTx for a store. ctx bounds only the wait, where database/sql would
// roll the transaction back when it ends.
func Begin(ctx context.Context, begin func(context.Context, *sql.TxOptions) (*sql.Tx, error)) (*sql.Tx, error) {
	life, cancel := context.WithCancel(context.Background())
	stop := context.AfterFunc(ctx, cancel)
	tx, err := begin(life, nil)
	if !stop() {
		return nil, ctx.Err()
	}
	return tx, err
}
