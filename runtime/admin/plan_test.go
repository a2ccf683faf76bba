package admin_test

import (
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestUnresolvedRecordsAreFoundByIndexOnPostgres(t *testing.T) {
	pool := migratedPool(t)
	must(pool.Exec(t.Context(), `
		INSERT INTO idempotency_records (scope, key, operation, state, request_hash, revision, owner, label, status, created_at, updated_at, expires_at)
		SELECT 'acme', n, 'pay', CASE WHEN n % 2 = 0 THEN 'retryable' ELSE 'completed' END, '', 1, 1, '', 200, now(), now(),
			now() + CASE WHEN n % 2000 = 0 THEN interval '250 years' ELSE n * interval '1 second' END
		FROM generate_series(1, 20000) n;
		ANALYZE idempotency_records`))
	source := strings.NewReplacer("sqlc.arg(scope)", "''", "sqlc.arg(key)", "''", "sqlc.arg(size)", "1000", "sqlc.arg(stuck_after)", "1").
		Replace(string(must(os.ReadFile("../../queries/postgres/admin.sql"))))
	for _, name := range []string{"PageUnresolved", "CountUnresolved"} {
		_, query, _ := strings.Cut(source, "-- name: "+name+" :many")
		query, _, _ = strings.Cut(query, ";")
		plan := strings.Join(must(pgx.CollectRows(must(pool.Query(t.Context(), "EXPLAIN "+query)), pgx.RowTo[string])), "\n")
		if !strings.Contains(plan, "idempotency_records_state") || strings.Contains(plan, "Seq Scan") {
			t.Errorf("%s does not use the index:\n%s", name, plan)
		}
	}
}
