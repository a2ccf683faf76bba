package postgres_test

import (
	"context"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

const fillExpired = `INSERT INTO idempotency_records
	SELECT now(), now(), now() - i * interval '1 ms', 1, 1, 200, '', i, '', (ARRAY['completed', 'failed', 'retryable'])[1 + i % 3], '', ''
	FROM generate_series(1, 30000) i`

func sweepAll(t *testing.T, s service) {
	const batch = 500
	for n := batch; n == batch; {
		var err error
		if n, err = s.store.Sweep(t.Context(), batch); err != nil || n > batch {
			t.Fatalf("swept %d, %v", n, err)
		}
	}
}

func TestMigrationCanBeSplitAtSemicolons(t *testing.T) {
	o := prepare(t, testserver.Postgres(t))
	o.exec("DROP TABLE idempotency_records, idempotency_migrations")
	for part := range strings.SplitSeq(pgstore.MigrationSQL(), ";") {
		o.exec(part)
	}
	o.want(1, "idempotency_migrations")
}

func TestSweepIsLinearUnderAnOldSnapshot(t *testing.T) {
	o := prepare(t, testserver.Postgres(t))
	o.exec(fillExpired + "; ANALYZE idempotency_records")
	o.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM effects")
	t.Run("sweep", func(t *testing.T) { sweepAll(t, openPgx(t, o.url)) }) // a connection reports its counts as it closes
	o.exec("COMMIT")
	testserver.Eventually(t, "the counts", func() bool { return o.count("pg_stat_user_tables WHERE n_tup_del = 30000") == 1 })
	var read int
	check(t, o.conn.QueryRow(t.Context(), `SELECT (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) + sum(seq_tup_read) FROM pg_stat_user_tables`).Scan(&read))
	if t.Logf("%d entries read", read); read > 4*30000 {
		t.Fail()
	}
}

func TestPartitionedTable(t *testing.T) {
	o := prepare(t, testserver.Postgres(t))
	o.exec(`ALTER TABLE idempotency_records RENAME TO model;
		CREATE TABLE idempotency_records (LIKE model INCLUDING ALL) PARTITION BY HASH (scope, key);
		CREATE TABLE part0 PARTITION OF idempotency_records FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE part1 PARTITION OF idempotency_records FOR VALUES WITH (MODULUS 2, REMAINDER 1);` + fillExpired)
	sweepAll(t, openPgx(t, o.url))
	o.want(0, "idempotency_records")

	pool, err := pgxpool.New(t.Context(), o.url)
	check(t, err)
	defer pool.Close()
	m := testmethod.Transactional(t, pgstore.New(pool), testmethod.Op{}, func(ctx context.Context, tx pgx.Tx) (string, error) {
		_, err := tx.Conn().Exec(ctx, insertRow+"; COMMIT; BEGIN")
		return "ok", err
	})
	m.Want("k", "outcome-unknown")
	m.Want("k", "outcome-unknown")
	o.want(1, "effects")
}
