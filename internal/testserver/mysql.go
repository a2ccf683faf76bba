package testserver

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
)

// MySQL returns the DSN of a new, empty database on the package's shared server,
// which is the first MariaDB or MySQL on the PATH. The package's TestMain must call [Main].
func MySQL(tb testing.TB) string {
	tb.Helper()
	mysqlProgram(tb)
	return share("mysql", func() *Server { return startMySQL(tb) }).MySQLDatabase(tb)
}

// StartMySQL starts a durable server for this test alone. Settings are name=value.
func StartMySQL(tb testing.TB, settings ...string) *Server {
	tb.Helper()
	s := startMySQL(tb, settings...)
	tb.Cleanup(s.remove)
	return s
}

func mysqlProgram(tb testing.TB) string {
	tb.Helper()
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		for _, name := range []string{"mariadbd", "mysqld"} {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path
			}
		}
	}
	return Tool(tb, "mariadbd")
}

func startMySQL(tb testing.TB, settings ...string) *Server {
	tb.Helper()
	program := mysqlProgram(tb)
	s := newServer(tb)
	install, own := []string{program, "--initialize-insecure"}, "--mysqlx=OFF"
	if filepath.Base(program) == "mariadbd" {
		install = []string{Tool(tb, "mariadb-install-db"), "--auth-root-authentication-method=normal", "--skip-test-db"}
		own = "--innodb-log-file-size=32M"
	}
	s.install(tb, program, func(into *Server) []string {
		return slices.Concat(install[:1], into.mysqlFiles(), install[1:], []string{own})
	})
	_ = os.Remove(filepath.Join(s.data(), "auto.cnf")) // MySQL's UUID, which a replica must not share
	s.argv = slices.Concat([]string{program}, s.mysqlFiles(), []string{own, "--bind-address=127.0.0.1", "--port=" + s.port, "--socket=server.sock",
		"--max-connections=500", "--innodb-flush-log-at-trx-commit=1", "--sync-binlog=1"})
	for _, setting := range settings {
		s.argv = append(s.argv, "--"+setting)
	}
	s.ready = func(ctx context.Context) error { return execMySQL(ctx, s.dsn(""), "DO 1") }
	s.Start(tb)
	return s
}

// A server that starts deletes the temporary tables that it finds, so each has its own folder for them.
func (s *Server) mysqlFiles() []string {
	return []string{"--no-defaults", "--datadir=" + s.data(), "--tmpdir=" + s.dir}
}

// MySQLDatabase creates an empty database on a MySQL server, and returns its DSN,
// which has no parameters.
func (s *Server) MySQLDatabase(tb testing.TB) string {
	tb.Helper()
	name := "t" + strings.ToLower(rand.Text())
	must(tb, execMySQL(tb.Context(), s.dsn(""), "CREATE DATABASE "+name+" CHARACTER SET utf8mb4"))
	return s.dsn(name)
}

func (s *Server) dsn(database string) string { return "root@tcp(" + s.Addr + ")/" + database }

// ProxyDSN starts a proxy to the server of a MySQL DSN, and returns the DSN through it.
func ProxyDSN(tb testing.TB, dsn string) (*Proxy, string) {
	tb.Helper()
	config, err := mysql.ParseDSN(dsn)
	must(tb, err)
	p := StartProxy(tb, config.Addr)
	return p, strings.Replace(dsn, config.Addr, p.Addr, 1)
}

func execMySQL(ctx context.Context, dsn, statement string) error {
	db, err := sql.Open("mysql", dsn)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, statement)
	return errors.Join(err, db.Close())
}
