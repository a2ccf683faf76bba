package pgstore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// A direct is a DBTX that runs each statement at once, under names, and keeps the
// first error.
type direct struct {
	target db.DBTX
	names  *names
	row    pgx.Row
	err    error
}

func (d *direct) note(err error) error {
	if d.err == nil && !errors.Is(err, sql.ErrNoRows) { // which pgx.ErrNoRows wraps
		d.err = err
	}
	return err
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
