package sqlitestore

import (
	"context"
	"database/sql/driver"
	"errors"

	"modernc.org/sqlite"
)

// watched opens connections that report each commit, rollback and failed
// statement to the current transaction.
type watched struct {
	driver.Connector
	store *Store
}

type sqliteConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.SessionResetter
	driver.Validator
	sqlite.HookRegisterer
}

type sqliteStmt interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

var errDriver = errors.New("this release of modernc.org/sqlite lacks a method that the store needs")

func (w watched) Connect(ctx context.Context) (driver.Conn, error) {
	opened, err := w.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	conn, ok := opened.(sqliteConn)
	if !ok {
		return nil, errors.Join(errDriver, opened.Close())
	}
	conn.RegisterCommitHook(func() int32 { return w.store.current.Load().onCommit() })
	conn.RegisterRollbackHook(func() { w.store.current.Load().onRollback() })
	return watchedConn{conn, w.store}, nil
}

type watchedConn struct {
	sqliteConn
	store *Store
}

func (c watchedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	result, err := c.sqliteConn.ExecContext(ctx, query, args)
	c.store.current.Load().onResult(err)
	return result, err
}

func (c watchedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	rows, err := c.sqliteConn.QueryContext(ctx, query, args)
	c.store.current.Load().onResult(err)
	return rows, err
}

func (c watchedConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	prepared, err := c.sqliteConn.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	stmt, ok := prepared.(sqliteStmt)
	if !ok {
		return nil, errors.Join(errDriver, prepared.Close())
	}
	return watchedStmt{stmt, c.store}, nil
}

type watchedStmt struct {
	sqliteStmt
	store *Store
}

func (s watchedStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	result, err := s.sqliteStmt.ExecContext(ctx, args)
	s.store.current.Load().onResult(err)
	return result, err
}

func (s watchedStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	rows, err := s.sqliteStmt.QueryContext(ctx, args)
	s.store.current.Load().onResult(err)
	return rows, err
}
