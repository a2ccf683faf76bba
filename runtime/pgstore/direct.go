package pgstore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// A firstError lets a script ignore the errors of its statements.
type firstError struct{ err error }

func (f *firstError) note(err error) error {
	if f.err == nil && !errors.Is(err, sql.ErrNoRows) { // which pgx.ErrNoRows wraps
		f.err = err
	}
	return err
}

// A direct is a DBTX that runs each statement at once, under names.
type direct struct {
	firstError
	target db.DBTX
	names  *names
	row    pgx.Row
}

func (d *direct) Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error) {
	tag, err := d.target.Exec(ctx, d.names.qualify(query), args...)
	return tag, d.note(err)
}

func (d *direct) Query(ctx context.Context, query string, args ...any) (pgx.Rows, error) {
	rows, err := d.target.Query(ctx, d.names.qualify(query), args...)
	return rows, d.note(err)
}

func (d *direct) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	d.row = d.target.QueryRow(ctx, d.names.qualify(query), args...)
	return d
}

// Scan makes d the row that QueryRow returns.
func (d *direct) Scan(dest ...any) error { return d.note(d.row.Scan(dest...)) }
