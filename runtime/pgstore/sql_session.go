package pgstore

import (
	"context"
	"database/sql"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// A sqlSession runs each script once, a statement at a time.
type sqlSession struct {
	driver  *sqlDriver
	conn    *sql.Conn
	kept    bool // conn is the driver's spare
	monitor *monitor
	waiting chan error // gets the result of a commit that has outlasted its context
}

func (s *sqlSession) exchange(ctx context.Context, script func(*db.Queries)) error {
	return s.within(ctx, func(tx *sql.Tx) error {
		// The statements go one by one, and a frozen process must not keep their locks.
		if _, err := tx.ExecContext(ctx, "SET LOCAL idle_in_transaction_session_timeout = '5s'"); err != nil {
			return err
		}
		return s.run(tx, script)
	})
}

func (s *sqlSession) alone(_ context.Context, script func(*db.Queries)) error {
	return s.run(s.conn, script)
}

func (s *sqlSession) transact(ctx context.Context, fn func(db.DBTX) error) error {
	return s.within(ctx, func(tx *sql.Tx) error { return fn(&adapter{target: tx, names: s.driver.names}) })
}

func (s *sqlSession) within(ctx context.Context, fn func(*sql.Tx) error) error {
	tx, err := s.conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func (s *sqlSession) run(target querier, script func(*db.Queries)) error {
	a := &adapter{target: target, names: s.driver.names}
	script(db.New(a))
	return a.err
}

// durably leaves a commit on another driver than pgx with its connection, because
// only a cancel request would make that driver return.
func (s *sqlSession) durably(ctx context.Context, commit func(context.Context) error) error {
	if s.monitor.pgx != nil {
		return s.monitor.confirmPgx(ctx, commit)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- s.monitor.confirm(ctx, commit) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		s.waiting = done
		return ctx.Err()
	}
}

// splitsStatements is true of lib/pq, which prepares and runs a statement in two
// exchanges. A pooler shows itself by making up the process ID.
func (s *sqlSession) splitsStatements(pid int32) bool {
	return s.monitor.pgx == nil && s.monitor.pid != int64(pid)
}

func (s *sqlSession) ask(ctx context.Context, query string) (answer bool, err error) {
	err = s.conn.QueryRowContext(ctx, query).Scan(&answer)
	return answer, err
}

func (s *sqlSession) watcher() *monitor { return s.monitor }

func (s *sqlSession) release() { s.Release(func() {}) }

// Release calls end and gives the connection back: now, or once a commit that was
// left waiting has ended.
func (s *sqlSession) Release(end func()) {
	if waiting := s.waiting; waiting != nil {
		s.waiting = nil
		go func() {
			<-waiting //nolint:errcheck // its caller was told that it is in doubt
			s.Release(end)
		}()
	} else if end(); s.kept {
		s.driver.kept <- s.conn
	} else {
		_ = s.conn.Close() // fails only if the connection is already gone
	}
}

type querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

// An adapter lets the queries that sqlc wrote for pgx run on database/sql.
type adapter struct {
	firstError
	target querier
	names  *names
	row    *sql.Row
}

func (a *adapter) Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error) {
	result, err := a.target.ExecContext(ctx, a.names.qualify(query), args...)
	if err != nil {
		return pgconn.CommandTag{}, a.note(err)
	}
	n, _ := result.RowsAffected() // DDL has no count
	return pgconn.NewCommandTag("UPDATE " + strconv.FormatInt(n, 10)), nil
}

func (a *adapter) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	a.row = a.target.QueryRowContext(ctx, a.names.qualify(query), args...)
	return a
}

// Scan makes a the row that QueryRow returns.
func (a *adapter) Scan(dest ...any) error { return a.note(a.row.Scan(dest...)) }

func (a *adapter) Query(ctx context.Context, query string, args ...any) (pgx.Rows, error) {
	rows, err := a.target.QueryContext(ctx, a.names.qualify(query), args...) //nolint:rowserrcheck // sqlc's code does
	return adaptedRows{rows: rows}, a.note(err)
}

// adaptedRows has the four methods that sqlc's code calls.
type adaptedRows struct {
	pgx.Rows
	rows *sql.Rows
}

func (r adaptedRows) Next() bool             { return r.rows.Next() }
func (r adaptedRows) Scan(dest ...any) error { return r.rows.Scan(dest...) }
func (r adaptedRows) Err() error             { return r.rows.Err() }
func (r adaptedRows) Close()                 { _ = r.rows.Close() }
