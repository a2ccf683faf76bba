package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// A sqlSession plays each script once, a statement at a time.
type sqlSession struct {
	conn  *sql.Conn
	names *names
	from  *sqlDriver // if conn is its spare
	kept  bool       // conn has just become the spare
}

func (s *sqlSession) exchange(ctx context.Context, script func(*db.Queries)) error {
	return s.within(ctx, func(tx *sql.Tx) error { return s.play(tx, script) })
}

func (s *sqlSession) alone(_ context.Context, script func(*db.Queries)) error {
	return s.play(s.conn, script)
}

func (s *sqlSession) transact(ctx context.Context, fn func(db.DBTX) error) error {
	return s.within(ctx, func(tx *sql.Tx) error { return fn(&adapter{target: tx, names: s.names}) })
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

func (s *sqlSession) play(target querier, script func(*db.Queries)) error {
	a := &adapter{target: target, names: s.names}
	script(db.New(a))
	return a.err
}

func (s *sqlSession) release() {
	if s.from != nil {
		<-s.from.turn
	} else if !s.kept {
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
	target querier
	names  *names
	err    error // the first
}

func (a *adapter) note(err error) error {
	if a.err == nil && !errors.Is(err, sql.ErrNoRows) {
		a.err = err
	}
	return err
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
	return adaptedRow{a.target.QueryRowContext(ctx, a.names.qualify(query), args...), a}
}

func (a *adapter) Query(ctx context.Context, query string, args ...any) (pgx.Rows, error) {
	rows, err := a.target.QueryContext(ctx, a.names.qualify(query), args...) //nolint:rowserrcheck // sqlc's code does
	return adaptedRows{rows: rows}, a.note(err)
}

type adaptedRow struct {
	row     *sql.Row
	adapter *adapter
}

func (r adaptedRow) Scan(dest ...any) error { return r.adapter.note(r.row.Scan(dest...)) }

// adaptedRows has the four methods that sqlc's code calls.
type adaptedRows struct {
	pgx.Rows
	rows *sql.Rows
}

func (r adaptedRows) Next() bool             { return r.rows.Next() }
func (r adaptedRows) Scan(dest ...any) error { return r.rows.Scan(dest...) }
func (r adaptedRows) Err() error             { return r.rows.Err() }
func (r adaptedRows) Close()                 { _ = r.rows.Close() }
