package mysqlstore_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

// wantRefused checks that a new process runs nothing, and says why.
func (f *fixture) wantRefused(cause string) {
	f.Helper()
	p := connect(f.T, f.dsn)
	p.method(testmethod.Op{}, func(context.Context, *sql.Tx) error { panic("it ran") }).Want("refused", "unavailable")
	p.leased().Want("refused", "unavailable")
	_, err := p.store.Get(f.Context(), idempotent.ID{})
	f.wantError(err, cause)
}

func TestOwnServer(t *testing.T) {
	t.Parallel()
	server := testserver.StartMySQL(t, "log-bin=binlog", "server-id=1", "binlog-format=MIXED", "max-allowed-packet=8M")
	t.Run("UnfitSettingsAreRefusedByName", func(t *testing.T) {
		f := open(t, server.MySQLDatabase(t))
		for _, c := range []struct{ name, unfit, fit string }{
			{"innodb_flush_log_at_trx_commit", "2", "1"},
			{"sync_binlog", "0", "1"},
			{"binlog_format", "STATEMENT", "MIXED"},
			{"max_allowed_packet", "1048576", "8388608"},
			{"completion_type", "CHAIN", "NO_CHAIN"},
			{"read_only", "ON", "OFF"},
		} {
			f.exec("SET GLOBAL " + c.name + " = " + c.unfit)
			f.wantRefused(c.name)
			f.wantError(connect(t, f.dsn).store.Migrate(t.Context()), c.name)
			f.exec("SET GLOBAL " + c.name + " = " + c.fit)
		}
		f.wantRows(0)
	})
	t.Run("RunningStoreNoticesAChange", func(t *testing.T) {
		f := open(t, server.MySQLDatabase(t))
		m := f.leased()
		m.Want("before", "done")
		f.exec("SET GLOBAL innodb_flush_log_at_trx_commit = 0")
		testserver.Eventually(t, "a refusal", func() bool { got, _ := m.Try(t.Context(), "before"); return got == "unavailable" })
		m.Want("during", "unavailable")
		f.exec("SET GLOBAL innodb_flush_log_at_trx_commit = 1")
		m.Want("during", "done")
		f.wantRows(2)
	})
	t.Run("ResultTooLargeForAPacketKeepsItsOutcome", func(t *testing.T) {
		for parameters, size := range map[string]int{"": 5 << 20, "?maxAllowedPacket=100000": 60_000} {
			f, large := open(t, server.MySQLDatabase(t)+parameters), strings.Repeat("x", size)
			limit, sealed := idempotent.WithMaxStoredBytes(64<<20), idempotent.WithSealing([]byte(strings.Repeat("0123456789abcdef", 2)))
			for key, m := range map[string]testmethod.Method{
				"leased": testmethod.Leased(t, f.store, testmethod.Op{}, func(context.Context) (string, error) { f.exec(addRow); return large, nil }, limit),
				"sealed": testmethod.Leased(t, f.store, testmethod.Op{}, func(context.Context) (string, error) { f.exec(addRow); return large, nil }, limit, sealed),
				"transactional": testmethod.Transactional(t, f.store, testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) (string, error) {
					return large, write(ctx, tx, "row")
				}, limit),
			} {
				if got, err := m.Try(t.Context(), key); got != large {
					t.Errorf("%s: got %.50s, %v", key, got, err)
				}
				m.Want(key, "response-not-stored again")
			}
			f.wantRows(3)
		}
	})
	t.Run("CallsGoOnWhenNoStatementCanBePrepared", func(t *testing.T) {
		f := open(t, server.MySQLDatabase(t)+"?interpolateParams=true")
		m := f.method(testmethod.Op{}, succeed)
		m.Want("a", "done")
		m.Want("b", "done")
		f.exec("SET GLOBAL max_prepared_stmt_count = 0")
		defer f.exec("SET GLOBAL max_prepared_stmt_count = DEFAULT")
		f.db.SetMaxIdleConns(0)
		m.Want("c", "done")
		m.Want("c", "done again")
		f.wantRows(3)
	})
	t.Run("CrashBeforeTheCommitLeavesNothing", func(t *testing.T) {
		f := open(t, server.MySQLDatabase(t))
		end := f.hold("k")
		server.Crash()
		server.Start(t)
		end(nil)
		f.wantRows(0)
		f.method(testmethod.Op{}, succeed).Want("k", "done")
		f.wantRows(1)
	})
	t.Run("AnswersOutliveACrash", func(t *testing.T) {
		f := open(t, server.MySQLDatabase(t))
		tx, leased := f.method(testmethod.Op{}, succeed), f.leased()
		tx.Want("a", "done")
		leased.Want("b", "done")
		server.Crash()
		server.Start(t)
		tx.Want("a", "done again")
		leased.Want("b", "done again")
		leased.Want("c", "done")
		f.wantRows(3)
	})
}

func TestUnfitSchemaIsRefusedWithItsFix(t *testing.T) {
	t.Parallel()
	f := connect(t, testserver.MySQL(t))
	f.wantRefused("run idemctl migrate")
	connect(t, f.dsn[:strings.LastIndex(f.dsn, "/")+1]).wantRefused("names no database")

	f = open(t, f.dsn)
	f.exec("INSERT INTO idempotency_migrations VALUES (99)")
	f.wantRefused("upgrade idemgen")
	f.wantError(f.store.Migrate(t.Context()), "upgrade idemgen")

	f.exec("DELETE FROM idempotency_migrations WHERE version = 99", "DROP TABLE idempotency_records", "CREATE TABLE idempotency_records (n INT) ENGINE = MyISAM")
	f.wantRefused("MyISAM and not InnoDB")
	f.wantError(f.store.Migrate(t.Context()), "MyISAM and not InnoDB")
	f.wantRows(0)
}

func TestAnotherDatabaseIsRefused(t *testing.T) {
	t.Parallel()
	lite, err := sqlitestore.Open(filepath.Join(t.TempDir(), "db"))
	f := &fixture{T: t}
	f.must(err)
	defer func() { f.must(lite.Close()) }()
	f.wantError(mysqlstore.New(lite.DB()).Migrate(t.Context()), "a MySQL or MariaDB server")
}

func TestMigrateRunsAtOnceAndAfterAFailure(t *testing.T) {
	t.Parallel()
	f := connect(t, testserver.MySQL(t))
	var wg sync.WaitGroup
	for range 8 {
		store := connect(t, f.dsn).store
		wg.Go(func() {
			if err := store.Migrate(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	f = open(t, f.dsn)
	f.leased().Want("k", "done")
	for _, stoppedEarly := range []string{"DELETE FROM idempotency_migrations", "DROP TABLE idempotency_migrations"} {
		f.exec(stoppedEarly)
		f.wantRefused("run idemctl migrate")
		again := connect(t, f.dsn)
		f.must(again.store.Migrate(t.Context()))
		again.leased().Want("k", "done again")
	}
	f.wantRows(1)
}

func TestUserNeedsOnlyRightsOnRows(t *testing.T) {
	t.Parallel()
	root := open(t, testserver.MySQL(t))
	name := root.text("SELECT DATABASE()")
	for _, host := range []string{"localhost", "127.0.0.1"} {
		user := "'" + name + "'@'" + host + "'"
		root.exec("CREATE USER "+user, "GRANT SELECT, INSERT, UPDATE, DELETE ON "+name+".* TO "+user)
	}
	f := connect(t, strings.Replace(root.dsn, "root", name, 1))
	f.must(f.store.Migrate(t.Context()))
	f.method(testmethod.Op{}, succeed).Want("a", "done")
	f.method(testmethod.Op{}, run(errDeclined)).Want("b", "declined")
	f.stepped(succeed).Want("c", "done")
	_, err := admin.Stats(t.Context(), f.store, admin.CountQuery{})
	f.must(err)
	f.expire()
	f.wantSwept(3)
	f.wantRows(2)
}

func TestDatabasesShareNoKeys(t *testing.T) {
	t.Parallel()
	a, b := open(t, testserver.MySQL(t)), open(t, testserver.MySQL(t))
	end := a.hold("k")
	b.method(testmethod.Op{}, succeed).Want("k", "done")
	end(nil)
	a.wantRows(1)
}

func TestFastClockCannotTakeALease(t *testing.T) {
	t.Parallel()
	dsn := open(t, testserver.MySQL(t)).dsn
	testmethod.FastClockCannotTakeALease(t, func(t *testing.T) idempotent.Store { return connect(t, dsn).store })
}
