package sqlhandle

import (
	"database/sql"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
)

// DB is the type of a handle.
type DB = sql.DB

// Tx is the type of a handle's transactions.
type Tx = sql.Tx

// New returns a handle, to use in place of pool. Give the store either of the two. The DB of
// pgstore.OpenSQL or of a sqlitestore is a handle already, and New returns it as it is.
//
// A statement whose context has a transactional call runs in that call's transaction, and
// BeginTx makes a savepoint there. Any other runs on the pool. Inside such a call, a write
// with another context is refused.
//
// Set limits on the pool, and use the pool for [sql.Conn.Raw] and for its Stats. Closing
// the handle closes the pool.
func New(pool *sql.DB) *sql.DB { return sqltx.Open(pool).DB }
