package mysqlstore_test

import (
	"context"
	"database/sql"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func isMariaDB(t *testing.T) bool {
	return strings.Contains(connect(t, testserver.MySQL(t)).text("SELECT version()"), "MariaDB")
}

func TestNothingIsReportedBeforeASemiSynchronousReplicaHasIt(t *testing.T) {
	t.Parallel()
	mariaDB, spell := isMariaDB(t), strings.NewReplacer().Replace
	var plugins []string
	if !mariaDB {
		plugins = []string{"plugin-load-add=semisync_source.so", "plugin-load-add=semisync_replica.so"}
		spell = strings.NewReplacer("CHANGE MASTER", "CHANGE REPLICATION SOURCE", "master", "source", "slave", "replica").Replace
	}
	primary := testserver.StartMySQL(t, append(plugins, "log-bin=binlog", "server-id=1")...)
	standby := connect(t, testserver.StartMySQL(t, append(plugins, "server-id=2")...).MySQLDatabase(t))
	f := open(t, primary.MySQLDatabase(t))
	_, port, _ := net.SplitHostPort(primary.Addr)
	f.exec(spell("SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC"), spell("SET GLOBAL rpl_semi_sync_master_timeout = 1000000000"),
		spell("SET GLOBAL rpl_semi_sync_master_enabled = ON"))
	standby.exec(spell("SET GLOBAL rpl_semi_sync_slave_enabled = ON"),
		spell("CHANGE MASTER TO master_host = '127.0.0.1', master_user = 'root', master_port = "+port), "START REPLICA")
	const awaitReplica = "INSERT INTO effects VALUES ('other')"
	f.exec(awaitReplica)
	f.method(testmethod.Op{}, succeed).Want("first", "done")

	rows, impatient := 1, idempotent.WithStoreTimeout(4*time.Second)
	limited := connect(t, f.dsn)
	if mariaDB {
		limited = connect(t, f.dsn+"?max_statement_time=1")
	}
	for key, m := range map[string]testmethod.Method{
		"transactional": testmethod.Transactional(t, f.store, testmethod.Op{Timeout: time.Second}, func(ctx context.Context, tx *sql.Tx) (string, error) {
			return "done", write(ctx, tx, "row")
		}, impatient),
		"leased": testmethod.Leased(t, limited.store, testmethod.Op{}, func(context.Context) (string, error) {
			t.Error("it ran before the replica had its claim")
			return "done", nil
		}, impatient),
	} {
		standby.exec("STOP REPLICA IO_THREAD")
		m.Want(key, "unavailable")
		if view, err := f.store.Get(t.Context(), idempotent.ID{Scope: "*", Key: key}); err != nil || view.Record != nil {
			t.Errorf("%s: a write that the replica lacks is visible: %+v, %v", key, view.Record, err)
		}
		standby.exec("START REPLICA IO_THREAD")
		f.exec(awaitReplica)
		f.method(testmethod.Op{}, succeed).Want(key+" later", "done")
		rows++
	}

	// Past its timeout the server stops waiting, and tells no client.
	f.exec(spell("SET GLOBAL rpl_semi_sync_master_timeout = 100"))
	standby.exec("STOP REPLICA IO_THREAD")
	f.method(testmethod.Op{}, succeed).Want("transactional", "done again")
	f.method(testmethod.Op{}, succeed).Want("asynchronous", "done")
	f.wantRows(rows + 2)

	// With AFTER_COMMIT, a retry sees a result that the replica lacks.
	standby.exec("START REPLICA IO_THREAD")
	f.exec(spell("SET GLOBAL rpl_semi_sync_master_timeout = 1000000000"), spell("SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_COMMIT"))
	testserver.Eventually(t, "the primary to wait again", func() bool {
		f.exec(awaitReplica)
		var name, status string
		f.must(f.db.QueryRowContext(t.Context(), spell("SHOW STATUS LIKE 'rpl_semi_sync_master_status'")).Scan(&name, &status))
		return status == "ON"
	})
	standby.exec("STOP REPLICA IO_THREAD")
	m := testmethod.Transactional(t, f.store, testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) (string, error) {
		return "done", write(ctx, tx, "row")
	}, idempotent.WithStoreTimeout(time.Second))
	m.Want("visible", "unavailable")
	testserver.Eventually(t, "a replay", func() bool { got, _ := m.Try(t.Context(), "visible"); return got == "done again" })
	f.wantRows(rows + 3)
}

func TestServerWithSeveralPrimariesIsRefused(t *testing.T) {
	t.Parallel()
	cause, settings := "group_replication_single_primary_mode", []string{
		"plugin-load-add=group_replication.so", "group-replication-start-on-boot=OFF", "group-replication-single-primary-mode=OFF",
	}
	if isMariaDB(t) {
		const provider = "/usr/lib/galera/libgalera_smm.so"
		if _, err := os.Stat(provider); err != nil {
			t.Skip(err)
		}
		addr := "127.0.0.1:" + testserver.FreePort(t)
		cause, settings = "Galera", []string{
			"wsrep-on=ON", "wsrep-provider=" + provider, "wsrep-cluster-address=gcomm://", "wsrep-node-address=" + addr,
			"wsrep-provider-options=gcache.size=8M;gmcast.listen_addr=tcp://" + addr, "binlog-format=ROW",
		}
	}
	f := connect(t, testserver.StartMySQL(t, settings...).MySQLDatabase(t))
	f.wantError(f.store.Migrate(t.Context()), cause)
	f.wantRefused(cause)
}
