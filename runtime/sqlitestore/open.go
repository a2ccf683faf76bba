package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/idemgen/idemgen/queries"
	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/sqlitestore/internal/db"
)

// Waits for the write lock also end with their context.
const settings = "_txlock=immediate&_time_format=sqlite&_pragma=busy_timeout(60000)" +
	"&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_pragma=foreign_keys(1)"

// A Store is an [storage.TxStore] whose transactions are [*sql.Tx].
type Store struct {
	path   string
	writer *sql.DB // one connection, so that writes queue here and not in a busy loop
	reader *sql.DB
	handle sqltx.Handle // on the service's pool
	// Parsing a statement costs more than running it, so they are prepared once.
	reads, writes *db.Queries
	current       atomic.Pointer[tx] // that of the method which has the writer
}

// Open opens or creates the database file at path, in WAL mode with full sync
// and foreign keys on, and migrates it.
func Open(path string) (*Store, error) {
	s, err := open(path)
	if err != nil {
		return nil, fmt.Errorf("sqlitestore: open %q: %w", path, err)
	}
	return s, nil
}

func open(path string) (*Store, error) {
	if path == "" || path == ":memory:" || strings.HasPrefix(path, "file:") {
		return nil, errors.New("give the path of a file; for a store in memory, use package memstore")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: settings}
	connector, err := sqlite.NewConnector(uri.String())
	if err != nil {
		return nil, err
	}
	s := &Store{path: path, reader: sql.OpenDB(connector), handle: sqltx.Open(sql.OpenDB(connector))}
	s.writer = sql.OpenDB(writerConnector{connector, s})
	s.writer.SetMaxOpenConns(1)
	readers := max(4, runtime.GOMAXPROCS(0))
	s.reader.SetMaxOpenConns(readers)
	s.reader.SetMaxIdleConns(readers)
	s.handle.Pool.SetMaxIdleConns(readers)

	ctx := context.Background()
	if err = s.useWAL(ctx); err == nil {
		err = s.Migrate(ctx)
	}
	if err == nil {
		s.reads, err = db.Prepare(ctx, s.reader)
	}
	if err == nil {
		s.writes, err = db.Prepare(ctx, s.writer)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// useWAL retries, because SQLite does not wait when two processes switch a new
// file at once.
func (s *Store) useWAL(ctx context.Context) error {
	for try := 0; ; try++ {
		_, err := s.writer.ExecContext(ctx, "PRAGMA journal_mode = WAL")
		if e, ok := errors.AsType[*sqlite.Error](err); !ok || e.Code()&0xff != sqlite3.SQLITE_BUSY || try == 100 {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// Migrate creates the table, or brings it up to date. Open has already called it.
func (s *Store) Migrate(ctx context.Context) error {
	return s.write(ctx, func(tx *sql.Tx) error {
		var version int64
		err := tx.QueryRowContext(ctx, "SELECT count(*) FROM sqlite_schema WHERE name = 'idempotency_migrations'").Scan(&version)
		if err == nil && version > 0 {
			version, err = db.New(tx).SchemaVersion(ctx)
		}
		if err != nil {
			return err
		}
		return queries.SQLite.Apply(int(version), func(sql string) error {
			_, err := tx.ExecContext(ctx, sql)
			return err
		})
	})
}

// DB returns a handle on the same file, for the service's own tables. It is like that
// of sqlhandle.New: a statement whose context has a call runs in that call's transaction.
func (s *Store) DB() *sql.DB { return s.handle.DB }

// SingleWriter tells the runtime that a transaction blocks all other writes to
// the named file.
func (s *Store) SingleWriter() string { return s.path }

// Close closes the database, the pool of [Store.DB] included.
func (s *Store) Close() error {
	return errors.Join(s.handle.DB.Close(), s.reader.Close(), s.writer.Close())
}
