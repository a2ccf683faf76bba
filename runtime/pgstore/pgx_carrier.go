package pgstore

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A carrier takes statements to the server in one round trip, and hands back
// their results in order.
type carrier interface {
	queue(ctx context.Context, sql string, args []any) error
	send(ctx context.Context)
	tag() (pgconn.CommandTag, error)
	scan(dest []any) error
	// close skips the unread results, returns the first error, and empties the carrier.
	close() error
}

// newCarrier returns the cheapest carrier that honours conn's configuration.
func newCarrier(conn *pgx.Conn) carrier {
	if c := conn.Config(); c.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement && c.Tracer == nil {
		return &prepared{conn: conn}
	}
	return &general{conn: conn}
}

// A general carrier is a pgx.Batch, which follows any query mode and is traced.
type general struct {
	conn    *pgx.Conn
	batch   pgx.Batch
	results pgx.BatchResults
}

func (g *general) queue(_ context.Context, sql string, args []any) error {
	g.batch.Queue(sql, args...)
	return nil
}

func (g *general) send(ctx context.Context)        { g.results = g.conn.SendBatch(ctx, &g.batch) }
func (g *general) tag() (pgconn.CommandTag, error) { return g.results.Exec() }
func (g *general) scan(dest []any) error           { return g.results.QueryRow().Scan(dest...) }

func (g *general) close() (err error) {
	if g.results != nil {
		err = g.results.Close()
	}
	*g = general{conn: g.conn}
	return err
}

// A prepared carrier sends what pgx's default mode would, without the
// bookkeeping of a pgx.Batch.
type prepared struct {
	conn    *pgx.Conn
	params  pgx.ExtendedQueryBuilder
	batch   pgconn.Batch
	results *pgconn.MultiResultReader
}

func (p *prepared) queue(ctx context.Context, sql string, args []any) error {
	statement, err := p.conn.Prepare(ctx, sql, sql)
	if err == nil {
		err = p.params.Build(p.conn.TypeMap(), statement, args)
	}
	if err == nil {
		p.batch.ExecStatement(statement, p.params.ParamValues, p.params.ParamFormats, slices.Clone(p.params.ResultFormats))
	}
	return err
}

func (p *prepared) send(ctx context.Context) { p.results = p.conn.PgConn().ExecBatch(ctx, &p.batch) }

func (p *prepared) tag() (pgconn.CommandTag, error) {
	if !p.results.NextResult() {
		return pgconn.CommandTag{}, p.results.Close()
	}
	return p.results.ResultReader().Close()
}

func (p *prepared) scan(dest []any) error {
	if !p.results.NextResult() {
		return p.results.Close()
	}
	rows, scanErr := p.results.ResultReader(), pgx.ErrNoRows
	if rows.NextRow() {
		scanErr = pgx.ScanRow(p.conn.TypeMap(), rows.FieldDescriptions(), rows.Values(), dest...)
	}
	if _, err := rows.Close(); err != nil {
		return err
	}
	return scanErr
}

func (p *prepared) close() (err error) {
	if p.results != nil {
		err = p.results.Close()
	}
	p.batch, p.results = pgconn.Batch{}, nil
	clear(p.params.ParamValues[:cap(p.params.ParamValues)]) // they may point into a large body
	return err
}
