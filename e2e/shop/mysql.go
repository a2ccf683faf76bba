package shop

import (
	"context"
	"database/sql"
	"net/http"
)

// The tables of orders and of [ThreeCommitsOnMySQL].
const (
	MySQLSchema         = `CREATE TABLE IF NOT EXISTS orders (id bigint AUTO_INCREMENT PRIMARY KEY, product_id varchar(255) NOT NULL, amount bigint NOT NULL)`
	MySQLBaselineSchema = `CREATE TABLE IF NOT EXISTS baseline_records LIKE idempotency_records`
)

// insertOnMySQL is [InsertOrder] for a server with no RETURNING.
func insertOnMySQL(ctx context.Context, db Querier, req CreateOrder) (int64, error) {
	result, err := db.ExecContext(ctx, `INSERT INTO orders (product_id, amount) VALUES (?, ?)`, req.ProductID, req.Amount)
	if err != nil {
		return 0, err
	}
	return result.LastInsertId()
}

// ThreeCommitsOnMySQL is [ThreeCommits] for MySQL. It prepares its statements once,
// so each takes one round trip whatever the DSN says.
func ThreeCommitsOnMySQL(ctx context.Context, db *sql.DB, create Leased) (_ http.Handler, err error) {
	prepare := func(query string) (s *sql.Stmt) {
		if err == nil {
			s, err = db.PrepareContext(ctx, query)
		}
		return s
	}
	const now = "UNIX_TIMESTAMP() * 1000000"
	records := mysqlRecords{
		insert: prepare("INSERT IGNORE INTO baseline_records " +
			"(created_at, updated_at, expires_at, revision, owner, status, scope, `key`, operation, state, label, request_hash) " +
			"VALUES (" + now + ", " + now + ", " + now + " + 30000000, 1, 1, 0, ?, ?, 'shop.SQL.Create', 'processing', '', ?)"),
		get: prepare("SELECT status, request_hash, body FROM baseline_records WHERE scope = ? AND `key` = ?"),
		update: prepare("UPDATE baseline_records SET state = 'completed', status = 201, body = ?, " +
			"updated_at = " + now + ", expires_at = " + now + " + 86400000000 WHERE scope = ? AND `key` = ?"),
	}
	return threeCommitsOn(records, create), err
}

type mysqlRecords struct{ insert, get, update *sql.Stmt }

func (m mysqlRecords) claim(ctx context.Context, scope, key string, hash []byte) (bool, error) {
	result, err := m.insert.ExecContext(ctx, scope, key, hash)
	if err != nil {
		return false, err
	}
	n, err := result.RowsAffected()
	return n == 1, err
}

func (m mysqlRecords) read(ctx context.Context, scope, key string) row {
	return m.get.QueryRowContext(ctx, scope, key)
}

func (m mysqlRecords) complete(ctx context.Context, scope, key string, body []byte) error {
	_, err := m.update.ExecContext(ctx, body, scope, key)
	return err
}
