package pgstore

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// Other servers and poolers speak PostgreSQL's protocol, and some accept a statement
// without doing what it says. So the store tries what it relies on before it starts.

// oldestServer is the first release with WITH ... AS MATERIALIZED.
const oldestServer = 12

var (
	errNoLocks        = errors.New("a lock was granted, but pg_locks does not show it; the server only pretends to lock, or a pooler splits transactions")
	errReadsOnStandby = errors.New("a pooler sends this connection's reads to a standby; make it send all statements to the primary (in Pgpool-II, load_balance_mode = off)")
)

// checkServer needs no table.
func checkServer(ctx context.Context, s *session) error {
	if err := checkRouting(ctx, s); err != nil {
		return err
	}
	var version int32
	if err := s.alone(ctx, func(q *db.Queries) { version, _ = q.ServerVersion(ctx) }); err != nil {
		return err
	}
	if major := version / 10000; major < oldestServer {
		return fmt.Errorf("the server is PostgreSQL %d, and the store needs %d or later", major, oldestServer)
	}
	if err := s.transact(ctx, func(tx db.DBTX) error { return checkLocks(ctx, db.New(tx)) }); err != nil {
		return fmt.Errorf("trying an advisory lock in a transaction: %w", err)
	}
	return nil
}

func checkLocks(ctx context.Context, q *db.Queries) error {
	if err := q.WaitForLock(ctx, rand.Int64()); err != nil {
		return err
	}
	held, err := q.HoldsLock(ctx)
	if err == nil && !held {
		return errNoLocks
	}
	return err
}

// isReadOnly is not among sqlc's queries, whose leading comment would keep Pgpool-II
// from sending it where it sends other reads.
const isReadOnly = "SELECT current_setting('transaction_read_only') = 'on'"

// routed marks a connection of pgx that has passed [checkRouting].
const routed = "idemgen.routed"

// checkRouting refuses a connection whose reads and writes go to different servers. Its
// records could be old, and Pgpool-II can hang on its batches. A pooler may choose
// anew for each connection.
func checkRouting(ctx context.Context, s *session) error {
	var readOnly bool
	var err error
	if s.conn != nil {
		err = s.use(func() error { return s.conn.QueryRow(ctx, isReadOnly, pgx.QueryExecModeExec).Scan(&readOnly) })
	} else {
		err = s.sql.QueryRowContext(ctx, isReadOnly).Scan(&readOnly)
	}
	if readOnly {
		err = s.transact(ctx, func(tx db.DBTX) error { return checkStillReadOnly(ctx, tx) })
	}
	if err == nil && s.conn != nil {
		s.conn.PgConn().CustomData()[routed] = true
	}
	return err
}

// checkStillReadOnly passes on a plain connection to a standby, which refuses each
// write by itself. A standby accepts SET CONSTRAINTS, but a pooler takes it for a write.
func checkStillReadOnly(ctx context.Context, tx db.DBTX) error {
	if err := db.New(tx).CheckDeferred(ctx); err != nil {
		return err
	}
	var readOnly bool
	if err := tx.QueryRow(ctx, isReadOnly).Scan(&readOnly); err != nil || readOnly {
		return err
	}
	return errReadsOnStandby
}

// checkRowAddresses leaves a missing table to the next statement, which names it.
func checkRowAddresses(ctx context.Context, s *session) error {
	err := s.alone(ctx, func(q *db.Queries) { _ = q.UseRowAddresses(ctx) })
	if err == nil || isDenied(err) {
		return nil
	}
	return fmt.Errorf("reading the system columns of the store's table: %w", err)
}
