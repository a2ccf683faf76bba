package sqltx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/idemgen/idemgen/internal/sqltext"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/guard"
)

// A conn is a connection of a handle. Outside a call, it takes one of the pool's at its
// first statement, and keeps that until database/sql is done with it. So a *sql.Conn
// stays on one session.
type conn struct {
	*connector
	held     *sql.Conn
	session  *session // on held, or on its transaction
	prepared bool     // it has prepared a statement since it was last idle
	spent    bool     // nobody else may have it

	// In a transaction that belongs to a call:
	call   *Tx
	nested *guard.Nested // nil if that is the call's own
	inTx   bool
}

// A finder is the argument by which a *sql.Tx is asked for its call. The runtime knows
// only that, since a store may be wrapped.
type finder struct{ call *Tx }

// callFor returns the call that query belongs to, or nil.
func (c *conn) callFor(ctx context.Context, query string) (*Tx, error) {
	if c.inTx {
		return c.call, nil
	}
	handle, ok, err := engine.TxOn[*sql.Tx](ctx, c.pool, query)
	if !ok {
		return nil, err
	}
	var f finder
	if handle != nil {
		_, err = handle.ExecContext(ctx, "", &f)
	}
	if f.call == nil && err == nil {
		err = engine.ErrOtherPool
	}
	return f.call, err
}

// run calls send on the session of call, or else on one of the pool.
func run[T any](ctx context.Context, c *conn, call *Tx, send func(*session) (T, error), queries ...string) (result T, err error) {
	switch {
	case call != nil:
		if err := call.Enter(ctx, c.nested, queries...); err != nil {
			return result, err
		}
		defer func() { err = call.Leave(err) }()
		return send(&call.session)
	case c.held != nil:
		return send(c.session)
	}
	if c.held, err = c.pool.Conn(ctx); err != nil {
		return result, err
	}
	c.session = &session{Target: c.held}
	// database/sql tries a statement three times, the last on a new connection. Our
	// caller does the trying, and a ping leaves the pool such a connection for it.
	if result, err = send(c.session); errors.Is(err, driver.ErrBadConn) {
		_ = c.Close()
		_ = c.pool.PingContext(ctx)
	}
	return result, err
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if len(args) == 1 {
		if f, ok := args[0].Value.(*finder); ok {
			f.call = c.call
			return driver.ResultNoRows, nil
		}
	}
	call, err := c.callFor(ctx, query)
	if err != nil {
		return nil, err
	}
	return run(ctx, c, call, func(s *session) (driver.Result, error) { return c.exec(ctx, text{s, query}, call, query, args) }, query)
}

// exec minds that a sql.Result locks the connection that made it, which another request may
// have by then. If that one waits for a call's rows, the call must not come to wait for it.
// So the pool's result is read at once, and nobody else gets a connection with a call's result.
func (c *conn) exec(ctx context.Context, r runner, call *Tx, query string, args []driver.NamedValue) (driver.Result, error) {
	inner, err := r.ExecContext(ctx, values(args)...)
	if err != nil || sqltext.SQLite.IsEmpty(query) { // its driver gives such a text a nil result
		return inner, err
	}
	c.spendOn(call)
	var read result
	read.id, read.idErr = inner.LastInsertId()
	read.rows, read.rowsErr = inner.RowsAffected()
	return read, nil
}

// spendOn keeps c from others, if call has a result or a statement that will lock it.
func (c *conn) spendOn(call *Tx) {
	keptToTheEnd := c.inTx && c.nested == nil
	c.spent = c.spent || call != nil && !keptToTheEnd
}

type result struct {
	id, rows       int64
	idErr, rowsErr error
}

func (r result) LastInsertId() (int64, error) { return r.id, r.idErr }
func (r result) RowsAffected() (int64, error) { return r.rows, r.rowsErr }

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	call, err := c.callFor(ctx, query)
	if err != nil {
		return nil, err
	}
	return run(ctx, c, call, func(s *session) (driver.Rows, error) {
		inner, err := s.QueryContext(ctx, query, values(args)...)
		return newRows(inner, err, call)
	}, query)
}

// CheckNamedValue leaves every argument to the pool's driver.
func (*conn) CheckNamedValue(*driver.NamedValue) error { return nil }

func values(args []driver.NamedValue) []any {
	values := make([]any, len(args))
	for i, arg := range args {
		if values[i] = arg.Value; arg.Name != "" {
			values[i] = sql.Named(arg.Name, arg.Value)
		}
	}
	return values
}

func (c *conn) Ping(ctx context.Context) error {
	_, err := run(ctx, c, nil, func(*session) (struct{}, error) { return struct{}{}, c.held.PingContext(ctx) })
	return err
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) BeginTx(ctx context.Context, o driver.TxOptions) (driver.Tx, error) {
	if call, ok := ctx.Value(beginKey{}).(*Tx); ok {
		c.call, c.inTx = call, true
		return callTx{c}, nil
	}
	options, query := sql.TxOptions{Isolation: sql.IsolationLevel(o.Isolation), ReadOnly: o.ReadOnly}, "BEGIN"
	if o.ReadOnly {
		query = ""
	}
	call, err := c.callFor(ctx, query)
	if err != nil {
		return nil, err
	}
	if call != nil {
		if c.nested, err = call.Begin(ctx, options); err != nil {
			return nil, err
		}
		c.call, c.inTx = call, true
		return nestedTx{c}, nil
	}
	return run(ctx, c, nil, func(outer *session) (driver.Tx, error) {
		inner, err := c.held.BeginTx(ctx, &options)
		if err != nil {
			return nil, err
		}
		c.session, c.inTx = &session{Target: inner}, true
		return poolTx{c, inner, outer}, nil
	})
}

func (c *conn) leaveTx() { c.call, c.nested, c.inTx = nil, nil, false }

// A callTx is the transaction that a method takes. The store ends it.
type callTx struct{ *conn }

func (t callTx) Commit() error {
	t.leaveTx()
	return guard.ErrNotYours
}

func (t callTx) Rollback() error {
	defer t.leaveTx()
	if !t.call.Closed() {
		t.call.Abort(guard.ErrNotYours)
	}
	return guard.ErrNotYours
}

// A nestedTx is one that was begun inside a call.
type nestedTx struct{ *conn }

func (t nestedTx) Commit() error {
	defer t.leaveTx()
	return t.nested.Commit(context.Background())
}

func (t nestedTx) Rollback() error {
	defer t.leaveTx()
	return t.nested.Rollback(context.Background())
}

// A poolTx is one that was begun outside any call.
type poolTx struct {
	*conn
	inner *sql.Tx
	outer *session
}

func (t poolTx) Commit() error   { return t.end(t.inner.Commit()) }
func (t poolTx) Rollback() error { return t.end(t.inner.Rollback()) }

func (t poolTx) end(err error) error {
	t.session = t.outer
	t.leaveTx()
	return err
}

// IsValid is called as database/sql takes the connection back.
func (c *conn) IsValid() bool { return c.Close() == nil && !c.spent }

// ResetSession is called before each use but the first.
func (c *conn) ResetSession(context.Context) error {
	c.moveLimit()
	return nil
}

func (c *conn) Close() error {
	if c.prepared = false; c.held != nil {
		c.session.closeStatements()
		_ = c.held.Close() // fails if the pool has dropped it already
		c.held, c.session = nil, nil
	}
	return nil
}
