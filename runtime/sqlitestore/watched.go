package sqlitestore

import (
	"context"
	"database/sql/driver"
	"errors"

	"modernc.org/sqlite"

	"github.com/idemgen/idemgen/runtime/internal/sqlstate"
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
	conn.RegisterCommitHook(w.store.onCommit)
	conn.RegisterRollbackHook(func() { w.store.current.Load().rolledBack.Store(true) })
	return watchedConn{conn, w.store}, nil
}

// onCommit returns non-zero to refuse. After a rollback, the method's further
// statements would each commit alone, with no record.
func (s *Store) onCommit() int32 {
	t := s.current.Load()
	if t.rolledBack.Load() {
		return 1
	}
	t.committed.Store(true)
	return 0
}

// note remembers an error that makes the method's answer unfit to store, even if
// the method turns it into one of its own.
func (s *Store) note(err error) error {
	if sqlstate.Passing(err) || errors.Is(err, context.DeadlineExceeded) {
		s.current.Load().fault.Store(new(err))
	}
	return err
}

type watchedConn struct {
	sqliteConn
	store *Store
}

func (c watchedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	result, err := c.sqliteConn.ExecContext(ctx, query, args)
	return result, c.store.note(err)
}

func (c watchedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	rows, err := c.sqliteConn.QueryContext(ctx, query, args)
	return rows, c.store.note(err)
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
	return result, s.store.note(err)
}

func (s watchedStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	rows, err := s.sqliteStmt.QueryContext(ctx, args)
	return rows, s.store.note(err)
}
