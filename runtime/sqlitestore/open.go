// Package sqlitestore keeps records in a SQLite file, for services on one
// machine. It serves leased and transactional methods, and needs no cgo.
//
// SQLite has one writer at a time, so transactional methods run one after
// another. Replays and look-ups do not wait for them.
package sqlitestore

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/idemgen/idemgen/queries"
	"github.com/idemgen/idemgen/runtime/sqlitestore/internal/db"
)

// Waits for the write lock also end with their context.
const settings = "_txlock=immediate&_time_format=sqlite&_pragma=busy_timeout(60000)" +
	"&_pragma=synchronous(FULL)&_pragma=fullfsync(1)&_pragma=foreign_keys(1)"

// A Store is an [storage.TxStore] whose transactions are [*sql.Tx].
type Store struct {
	path    string
	writer  *sql.DB // one connection, so that writes queue here and not in a busy loop
	reader  *sql.DB
	service *sql.DB
	// Parsing a statement costs more than running it, so they are prepared once.
	reads, writes *db.Queries
	current       atomic.Pointer[tx] // the last transaction begun on the writer

	open     atomic.Pointer[commit] // nil unless finished transactions are waiting
	waiting  atomic.Int64           // for the writer
	flushing atomic.Bool
	failed   time.Time // when a shared commit last did; guarded by the writer
	slow     sync.Map  // the operations that commit alone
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
	reader, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return nil, err
	}
	connector := file{reader.Driver(), uri.String()}
	s := &Store{path: path, reader: reader, service: sql.OpenDB(connector)}
	s.current.Store(new(tx))
	s.writer = sql.OpenDB(watched{connector, s})
	s.writer.SetMaxOpenConns(1)
	readers := max(4, runtime.GOMAXPROCS(0))
	s.reader.SetMaxOpenConns(readers)
	s.reader.SetMaxIdleConns(readers)
	s.service.SetMaxIdleConns(readers)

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

// A file is a connector on the registered driver, which has the service's own
// functions and collations. The oldest release that we support has no connector.
type file struct {
	driver driver.Driver
	uri    string
}

func (f file) Connect(context.Context) (driver.Conn, error) { return f.driver.Open(f.uri) }
func (f file) Driver() driver.Driver                        { return f.driver }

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
	return s.write(ctx, func(t *tx) error {
		var version int64
		err := t.inner.QueryRowContext(ctx, "SELECT count(*) FROM sqlite_schema WHERE name = 'idempotency_migrations'").Scan(&version)
		if err == nil && version > 0 {
			version, err = db.New(t.inner).SchemaVersion(ctx)
		}
		if err != nil {
			return err
		}
		return queries.SQLite.Apply(int(version), func(sql string) error {
			_, err := t.inner.ExecContext(ctx, sql)
			return err
		})
	})
}

// DB returns a pool on the same file, for the service's own tables. Inside a
// transactional method, write through the transaction instead: this pool would
// wait for it.
func (s *Store) DB() *sql.DB { return s.service }

// SingleWriter tells the runtime that a transaction blocks all other writes to
// the named file.
func (s *Store) SingleWriter() string {
	if s == nil {
		return ""
	}
	return s.path
}

// Close closes the database, the pool of [Store.DB] included.
func (s *Store) Close() error {
	return errors.Join(s.service.Close(), s.reader.Close(), s.writer.Close())
}
