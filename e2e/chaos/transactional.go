package chaos

import (
	"context"
	"database/sql"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/idemgen/idemgen/runtime/sqlhandle"
)

// Schema is the business table, for every SQL database.
const Schema = `CREATE TABLE payments (run bigint, tenant text, ref text, amount bigint, at bigint)`

var (
	insertPayment = `INSERT INTO payments VALUES ($1, $2, $3, $4, $5)`
	orm           *gorm.DB // nil except on MySQL
)

// UseMySQL sets the process up for that database, and returns the handle for its store.
// From then on, half of its writes go through GORM, in a transaction of GORM's own.
func UseMySQL(pool *sql.DB) (handle *sql.DB, err error) {
	insertPayment, handle = `INSERT INTO payments VALUES (?, ?, ?, ?, ?)`, sqlhandle.New(pool)
	// The database may be down when a server starts.
	dialector := mysql.New(mysql.Config{Conn: handle, SkipInitializeWithVersion: true})
	orm, err = gorm.Open(dialector, &gorm.Config{DisableAutomaticPing: true, Logger: logger.Discard})
	return handle, err
}

// An execer is a way to write to the business table.
type execer func(ctx context.Context, query string, args ...any) error

type pgxExecer interface {
	Exec(context.Context, string, ...any) (pgconn.CommandTag, error)
}

func onPgx(tx pgxExecer) execer {
	return func(ctx context.Context, query string, args ...any) error {
		_, err := tx.Exec(ctx, query, args...)
		return err
	}
}

func onSQL(tx *sql.Tx) execer {
	return func(ctx context.Context, query string, args ...any) error {
		if orm != nil && oneIn(2) {
			return orm.WithContext(ctx).Transaction(func(own *gorm.DB) error { return own.Exec(query, args...).Error })
		}
		_, err := tx.ExecContext(ctx, query, args...)
		return err
	}
}

func (exec execer) insert(ctx context.Context, r Run) (int64, error) {
	return r.ID, exec(ctx, insertPayment, r.ID, r.Tenant, r.Ref, r.Amount, r.At)
}

func (exec execer) pay(ctx context.Context, p Payment) (Receipt, error) {
	run := begin(ctx, p)
	row, err := exec.insert(ctx, run)
	return Receipt{Run: run, Row: row}, err
}

// transfer writes first and fails afterwards, so each failure needs a rollback.
func transfer(ctx context.Context, exec execer, p Payment) (Receipt, error) {
	receipt, err := exec.pay(ctx, p)
	switch {
	case err != nil:
		return receipt, err
	case oneIn(20):
		return receipt, receipt.Run.declined()
	case oneIn(30):
		return receipt, errBusy
	}
	return receipt, stumble(20 * time.Millisecond)
}

// Pgx is the transactional service on pgx.
type Pgx struct{}

// Pay has the default options.
//
//idempotent:scope=tenant route="POST /pay" timeout=1s
func (Pgx) Pay(ctx context.Context, tx pgx.Tx, p Payment) (Receipt, error) {
	return transfer(ctx, onPgx(tx), p)
}

// Strict is serializable, and its duplicates wait.
//
//idempotent:scope=tenant route="POST /strict" timeout=1s isolation=serializable wait=100ms
func (Pgx) Strict(ctx context.Context, tx pgx.Tx, p Payment) (Receipt, error) {
	return transfer(ctx, onPgx(tx), p)
}

// Brief is forgotten while its client is still retrying.
//
//idempotent:scope=tenant route="POST /pay-brief" timeout=1s ttl=200ms
func (Pgx) Brief(ctx context.Context, tx pgx.Tx, p Payment) (Receipt, error) {
	return transfer(ctx, onPgx(tx), p)
}

// SQL is [Pgx] for database/sql, on any of its databases.
type SQL struct{}

// Pay has the default options.
//
//idempotent:scope=tenant timeout=1s
func (SQL) Pay(ctx context.Context, tx *sql.Tx, p Payment) (Receipt, error) {
	return transfer(ctx, onSQL(tx), p)
}

// Strict is serializable, and its duplicates wait.
//
//idempotent:scope=tenant timeout=1s isolation=serializable wait=100ms
func (SQL) Strict(ctx context.Context, tx *sql.Tx, p Payment) (Receipt, error) {
	return transfer(ctx, onSQL(tx), p)
}

// Brief is forgotten while its client is still retrying.
//
//idempotent:scope=tenant timeout=1s ttl=200ms
func (SQL) Brief(ctx context.Context, tx *sql.Tx, p Payment) (Receipt, error) {
	return transfer(ctx, onSQL(tx), p)
}
