//go:build unix

package chaos

import (
	"context"
	"database/sql"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

var stores = []string{"pgx", "sql", "mysql", "sqlite", "redis"}

// A site is a deployment: servers, their store, and the provider.
type site struct {
	t        *testing.T
	servers  []*process
	front    *testserver.Proxy  // a second way to the first server
	store    *testserver.Server // nil for SQLite
	wire     *testserver.Proxy  // between the servers and the store; nil for SQLite
	db       *sql.DB            // has the business table; nil for Redis
	provider Provider
}

func newSite(t *testing.T, kind string, servers int) *site {
	s := &site{t: t}
	return s.serve(role{Kind: kind, Store: s.openStore(kind)}, servers)
}

// newSteadySite serves [Steady], whose methods keep a connection for work.
func newSteadySite(t *testing.T, kind string, servers int, work time.Duration) *site {
	s := &site{t: t}
	return s.serve(role{Kind: kind, Store: s.openStore(kind), Steady: true, Work: work}, servers)
}

// serve starts the provider and the servers, on a store that is ready.
func (s *site) serve(r role, servers int) *site {
	return s.serveEach(slices.Repeat([]role{r}, servers)...)
}

func (s *site) serveEach(roles ...role) *site {
	provider := httptest.NewServer(&s.provider)
	s.t.Cleanup(provider.Close)
	for _, r := range roles {
		r.Provider = ProviderURL(provider.URL + "/" + r.Version)
		s.servers = append(s.servers, startProcess(s.t, r))
	}
	for _, p := range s.servers {
		p.usage()
	}
	s.front = testserver.StartProxy(s.t, s.servers[0].addr)
	return s
}

// openStore returns how the servers reach the store.
func (s *site) openStore(kind string) (address string) {
	t := s.t
	switch kind {
	case "redis":
		s.store = testserver.StartRedis(t)
		s.wire = testserver.StartProxy(t, s.store.Addr)
		return s.wire.Addr
	case "mysql":
		s.store = testserver.StartMySQL(t)
		dsn := s.store.MySQLDatabase(t)
		s.openBooks("mysql", dsn)
		s.migrate(mysqlstore.New(s.db))
		s.wire, address = testserver.ProxyDSN(t, dsn)
		return address
	case "sqlite":
		path := filepath.Join(t.TempDir(), "chaos.db")
		store := must(sqlitestore.Open(path))
		t.Cleanup(func() { _ = store.Close() })
		s.db = store.DB()
		must(s.db.Exec(Schema))
		return path
	}
	// Frequent checkpoints keep each recovery short.
	s.store = testserver.StartPostgres(t, "max_wal_size=32MB", "min_wal_size=32MB")
	url := s.store.Database(t)
	s.createTables(url)
	s.wire, address = testserver.ProxyURL(t, url)
	return address
}

// createTables sets up the PostgreSQL database at url, where the books are then read.
func (s *site) createTables(url string) {
	s.openBooks("pgx", url)
	s.migrate(pgstore.NewSQL(s.db))
}

func (s *site) openBooks(driver, address string) {
	s.db = must(sql.Open(driver, address))
	s.db.SetMaxIdleConns(0) // a restart would break them
	s.t.Cleanup(func() { _ = s.db.Close() })
}

func (s *site) migrate(store interface{ Migrate(context.Context) error }) {
	if err := store.Migrate(s.t.Context()); err != nil {
		s.t.Fatal(err)
	}
	must(s.db.Exec(Schema))
}

// addrs returns everywhere that a client can send a request.
func (s *site) addrs() []string {
	addrs := []string{s.front.Addr}
	for _, p := range s.servers {
		addrs = append(addrs, p.addr)
	}
	return addrs
}

// books returns what really happened. It never reads an idempotency record.
func (s *site) books() books {
	b := books{charges: s.provider.Ledger(), keys: s.provider.KeyUses()}
	if s.db == nil {
		return b
	}
	rows := must(s.db.Query("SELECT run, tenant, ref, amount, at FROM payments"))
	defer rows.Close()
	for rows.Next() {
		var r Run
		if err := rows.Scan(&r.ID, &r.Tenant, &r.Ref, &r.Amount, &r.At); err != nil {
			s.t.Fatal(err)
		}
		b.rows = append(b.rows, r)
	}
	return must(b, rows.Err())
}
