package pgstore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"net"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
)

// A session is one connection, taken from a pool of pgx or of database/sql.
type session struct {
	names  *names
	conn   *pgx.Conn // nil for another driver
	socket net.Conn  // conn's

	pooled *pgxpool.Conn // or else:
	sql    *sql.Conn
	put    func(conn *sql.Conn, lease time.Duration)

	lease   time.Duration // that it has started or renewed
	lock    int64         // an advisory lock that outlasts its transaction, or zero
	unsound bool          // the pool must not use it again
	waiting chan error    // gets the result of a commit that has outlasted its context

	handovers     int
	firstHandover time.Time
}

func pgxSession(ctx context.Context, pool *pgxpool.Pool) (*session, error) {
	pooled, err := pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &session{pooled: pooled, conn: pooled.Conn(), socket: pooled.Conn().PgConn().Conn()}, nil
}

// sqlSession finds pgx under database/sql, also inside a wrapper with a Raw method, as otelsql's has.
// It does not look for it in a transaction that the service has left open: see [session.beginCommand].
func sqlSession(conn *sql.Conn, put func(*sql.Conn, time.Duration)) (*session, error) {
	s := &session{sql: conn, put: put}
	return s, conn.Raw(func(raw any) error { // fails only if conn is closed
		if wrapper, ok := raw.(interface{ Raw() driver.Conn }); ok {
			raw = wrapper.Raw()
		}
		if inner, ok := raw.(interface{ Conn() *pgx.Conn }); ok && inner.Conn().PgConn().TxStatus() == txIdle {
			s.conn, s.socket = inner.Conn(), inner.Conn().PgConn().Conn()
		}
		return nil
	})
}

// use calls fn, which may use s.conn, unless database/sql has closed that.
func (s *session) use(fn func() error) error {
	if s.sql == nil {
		return fn()
	}
	return s.sql.Raw(func(any) error { return fn() })
}

const beginReadCommitted = "BEGIN ISOLATION LEVEL READ COMMITTED"

// beginCommand fails in a transaction that the service has left open, whose writes our COMMIT
// would make lasting. The server only warns of a second BEGIN, but refuses its last option.
func (s *session) beginCommand() string {
	if s.conn == nil {
		return beginReadCommitted + " NOT DEFERRABLE"
	}
	return beginReadCommitted
}

// begin starts a script's own transaction. That is read committed whatever the database's
// default, so each statement sees the latest commits and none fails to serialize.
func (s *session) begin(ctx context.Context, b db.DBTX) {
	command(ctx, b, s.beginCommand())
	command(ctx, b, "SET LOCAL idle_in_transaction_session_timeout = '5s'") // a frozen process must not keep its locks
}

// exchange runs script in a transaction of its own.
func (s *session) exchange(ctx context.Context, script func(*db.Queries)) error {
	return s.send(ctx, func(b db.DBTX, q *db.Queries) {
		if s.conn == nil {
			s.begin(ctx, b)
		} else { // a batch cannot stop half-way
			command(ctx, b, beginReadCommitted)
		}
		script(q)
		command(ctx, b, "COMMIT")
	})
}

// alone runs script as it is, in or outside a transaction.
func (s *session) alone(ctx context.Context, script func(*db.Queries)) error {
	return s.send(ctx, func(_ db.DBTX, q *db.Queries) { script(q) })
}

// transact calls fn once, in a read committed transaction.
func (s *session) transact(ctx context.Context, fn func(db.DBTX) error) error {
	if s.sql == nil {
		return pgx.BeginTxFunc(ctx, s.conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error { return fn(qualifiedTx{tx, s.names}) })
	}
	tx, err := s.sql.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := fn(&adapter{target: tx, names: s.names}); err != nil {
		return err
	}
	return tx.Commit()
}

// rollback is not batched, because a failed transaction refuses to prepare. The lock goes
// in the same message, or a pooler could give the server to another client with it.
func (s *session) rollback(ctx context.Context) (err error) {
	text := "ROLLBACK"
	if s.lock != 0 {
		text += "; SELECT pg_advisory_unlock(" + strconv.FormatInt(s.lock, 10) + ")"
	}
	if s.conn == nil {
		_, err = s.sql.ExecContext(ctx, text)
	} else {
		err = s.use(func() error {
			_, err := s.conn.Exec(ctx, text)
			return err
		})
	}
	s.lock, s.unsound = 0, s.unsound || err != nil
	return err
}

// release gives the connection back: now, or once a commit that was left waiting has ended.
func (s *session) release() {
	if waiting := s.waiting; waiting != nil {
		s.waiting = nil
		go func() {
			s.unsound = <-waiting != nil
			s.release()
		}()
		return
	}
	if s.unsound && s.conn != nil {
		_ = s.use(func() error { return s.conn.Close(context.Background()) }) // it only writes a few bytes
	}
	switch {
	case s.sql == nil:
		s.pooled.Release()
	case s.unsound:
		sqltx.Discard(s.sql)
	default:
		s.put(s.sql, s.lease)
	}
}
