package pgstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"sync/atomic"

	"github.com/jackc/pgx/v5/stdlib"
)

// A connector makes the connections of [PoolStore.DB].
type connector struct{ sqldriver.Connector }

func (c connector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	opened, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	inner, _ := opened.(*stdlibConn)
	return &poolConn{stdlibConn: inner}, nil
}

type stdlibConn = stdlib.Conn

// A poolConn is pgx's own, except while a method has it. Then its transaction has
// begun already, and its statements pass the guard.
type poolConn struct {
	*stdlibConn
	method *poolTx
}

// IsValid sends each connection back to the pool after use, even if the service has called
// SetMaxIdleConns. Only the pool runs its hooks, and drops one that is left in a transaction.
func (*poolConn) IsValid() bool { return false }

func (c *poolConn) BeginTx(ctx context.Context, o sqldriver.TxOptions) (sqldriver.Tx, error) {
	if c.method == nil {
		return c.stdlibConn.BeginTx(ctx, o)
	}
	return methodTx{c.method}, nil
}

func guarded[T any](ctx context.Context, c *poolConn, query string, run func() (T, error)) (none T, _ error) {
	if c.method != nil {
		if err := c.method.root.enter(ctx, query); err != nil {
			return none, err
		}
		defer c.method.root.leave()
	}
	return run()
}

func (c *poolConn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	return guarded(ctx, c, query, func() (sqldriver.Result, error) { return c.stdlibConn.ExecContext(ctx, query, args) })
}

func (c *poolConn) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	return guarded(ctx, c, query, func() (sqldriver.Rows, error) { return c.stdlibConn.QueryContext(ctx, query, args) })
}

func (c *poolConn) PrepareContext(ctx context.Context, query string) (sqldriver.Stmt, error) {
	stmt, err := guarded(ctx, c, query, func() (sqldriver.Stmt, error) { return c.stdlibConn.PrepareContext(ctx, query) })
	if err != nil {
		return nil, err
	}
	return poolStmt{stmt, c, query}, nil
}

// A poolStmt passes the guard each time, since it may outlive the method that prepared it.
// pgx finds a prepared statement by its text.
type poolStmt struct {
	sqldriver.Stmt
	conn  *poolConn
	query string
}

func (s poolStmt) ExecContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

func (s poolStmt) QueryContext(ctx context.Context, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}

// A methodTx sends nothing: the store ends the transaction.
type methodTx struct{ *poolTx }

func (t methodTx) Commit() error {
	t.kept.Store(true)
	return errNotYours
}

func (methodTx) Rollback() error { return nil }

// A lentConn is a connection that the store has taken through [PoolStore.DB].
type lentConn struct {
	conn   *sql.Conn
	driver *poolConn
	handle atomic.Pointer[sql.Tx] // the latest
}

func borrow(ctx context.Context, db *sql.DB) (*lentConn, error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	l := &lentConn{conn: conn}
	return l, conn.Raw(func(raw any) error { // fails only if conn is closed
		l.driver, _ = raw.(*poolConn)
		return nil
	})
}

func (l *lentConn) begin(ctx context.Context, t *poolTx) (*sql.Tx, error) {
	l.driver.method = t
	handle, err := l.conn.BeginTx(context.WithoutCancel(ctx), nil)
	l.handle.Store(handle)
	return handle, err
}

// release waits for a statement that an overdue method is in.
func (l *lentConn) release() {
	if handle := l.handle.Load(); handle != nil {
		_ = handle.Commit() // which sends nothing
	}
	_ = l.conn.Raw(func(any) error {
		l.driver.method = nil
		return nil
	})
	_ = l.conn.Close()
}
