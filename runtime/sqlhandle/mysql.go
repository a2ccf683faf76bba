package sqlhandle

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/idemgen/idemgen/runtime/internal/handle"
)

// isMySQL asks the server, since the driver may be wrapped. PostgreSQL's version starts with its name.
func (db *DB) isMySQL(ctx context.Context, call *sql.Tx) bool {
	if known := db.mysql.Load(); known != nil {
		return *known
	}
	var version string
	if call.QueryRowContext(ctx, "SELECT version()").Scan(&version) != nil {
		return false // SQLite, or a fault that the next statement meets too
	}
	mysql := strings.IndexAny(version, "0123456789") == 0
	db.mysql.Store(&mysql)
	return mysql
}

// beginOnMySQL does not let repeatable read stand in for read committed. Code that locks
// a row and then reads would get an old snapshot, where PostgreSQL would report a conflict.
func beginOnMySQL(ctx context.Context, call *sql.Tx, o *sql.TxOptions) (*Tx, error) {
	if o.Isolation != sql.LevelDefault {
		var have string
		if err := call.QueryRowContext(ctx, "SELECT "+handle.MySQLIsolation).Scan(&have); err != nil {
			return nil, fmt.Errorf("reading the isolation level of the call's transaction: %w", err)
		}
		want, have := strings.ToLower(o.Isolation.String()), strings.ToLower(strings.ReplaceAll(have, "-", " "))
		if have != want && have != "serializable" {
			return nil, fmt.Errorf("BeginTx asks for %s, but the call's transaction is %s; set isolation= or Config.Isolation", want, have)
		}
	}
	if o.ReadOnly {
		return &Tx{tx: call, readOnly: true}, nil
	}
	return beginSavepoint(ctx, call, o)
}
