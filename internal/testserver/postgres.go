package testserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Postgres returns the URL of a new, empty database on the package's shared
// server. The package's TestMain must call [Main].
func Postgres(tb testing.TB) string {
	tb.Helper()
	Tool(tb, "initdb")
	return share("postgres", func() *Server { return startPostgres(tb) }).Database(tb)
}

// StartPostgres starts a server for this test alone. Settings are name=value.
func StartPostgres(tb testing.TB, settings ...string) *Server {
	tb.Helper()
	s := startPostgres(tb, settings...)
	tb.Cleanup(s.remove)
	return s
}

func startPostgres(tb testing.TB, settings ...string) *Server {
	tb.Helper()
	initdb := Tool(tb, "initdb")
	s := newServer(tb)
	s.install(tb, initdb, func(into *Server) []string {
		return []string{initdb, "-D", into.data(), "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"}
	})
	s.servePostgres(tb, filepath.Join(filepath.Dir(initdb), "postgres"), settings)
	return s
}

// servePostgres starts program on the data in the server's folder.
func (s *Server) servePostgres(tb testing.TB, program string, settings []string) {
	tb.Helper()
	s.settings = settings
	s.argv = []string{program, "-D", s.data(), "-h", "127.0.0.1", "-p", s.port, "-k", "", "-N", "300"}
	for _, setting := range settings {
		s.argv = append(s.argv, "-c", setting)
	}
	s.crash = syscall.SIGQUIT // immediate shutdown, which also ends the backends
	s.ready = func(ctx context.Context) error { return execSQL(ctx, s.url("postgres"), "SELECT 1") }
	s.Start(tb)
}

// Database creates an empty database on a PostgreSQL server, and returns its URL.
func (s *Server) Database(tb testing.TB) string {
	tb.Helper()
	name := "t" + strings.ToLower(rand.Text())
	must(tb, execSQL(tb.Context(), s.url("postgres"), "CREATE DATABASE "+name))
	return s.url(name)
}

func (s *Server) url(database string) string {
	return "postgres://postgres@" + s.Addr + "/" + database + "?sslmode=disable"
}

func execSQL(ctx context.Context, url, sql string) error {
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}

// PgBouncer starts a pooler in transaction mode in front of a database, and
// returns the URL that goes through it. Settings are lines of its configuration.
func PgBouncer(tb testing.TB, databaseURL string, settings ...string) string {
	tb.Helper()
	program := Tool(tb, "pgbouncer")
	u, err := url.Parse(databaseURL)
	must(tb, err)
	host, port, err := net.SplitHostPort(u.Host)
	must(tb, err)
	s := newServer(tb)
	config := fmt.Sprintf(`[databases]
* = host=%s port=%s user=postgres
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
max_client_conn = 500
%s
`, host, port, s.port, strings.Join(settings, "\n"))
	must(tb, os.WriteFile(filepath.Join(s.dir, "pgbouncer.ini"), []byte(config), 0o644))
	u.Host = s.Addr
	s.argv = []string{program, "pgbouncer.ini"}
	s.ready = func(ctx context.Context) error { return execSQL(ctx, u.String(), "SELECT 1") }
	s.Start(tb)
	tb.Cleanup(s.remove)
	return u.String()
}
