package mysqlstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/queries"
	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	// serverAge is how long a check of the server stands. A failover or an operator can change it.
	serverAge = time.Second
	// minPacket fits a group of writes, and a record within the runtime's default limits, in hexadecimal.
	minPacket = 8 << 20
)

// A server is what the store knows of its database.
type server struct {
	variables map[string]string
	database  string
	maxPacket int
	level     sql.IsolationLevel // the default
	latest    string             // goes before a write to a row that may have changed since the transaction's first read

	read    time.Time
	renewed atomic.Bool // someone is reading it again
}

// checked returns the server, once it has been found fit.
func (s *Store) checked(ctx context.Context) (*server, error) {
	if s.server.Load() == nil {
		if err := s.use(ctx, 0, func(*session) error { return nil }); err != nil {
			return nil, err
		}
	}
	return s.server.Load(), nil
}

// checkServer sets c up if its server is fit. The schema is checked only at
// first, so that a running release outlasts the next one's migration.
func (s *Store) checkServer(ctx context.Context, c *session) (err error) {
	old := s.server.Load()
	if c.server = old; old == nil || time.Since(old.read) > serverAge && (time.Since(old.read) > 2*serverAge || !old.renewed.Swap(true)) {
		if c.server, err = readServer(ctx, c.conn); err != nil {
			if old != nil {
				old.renewed.Store(false) // so that the next caller does not rely on it either
			}
			return err
		}
		if old != nil { // the service may have sent USE
			c.database = old.database
		}
	}
	if err = c.setUp(ctx); err == nil && old == nil {
		err = c.checkSchema(ctx)
	}
	if err == nil && c.server != old {
		s.server.Store(c.server)
	}
	return err
}

var levels = map[string]sql.IsolationLevel{
	"READ-UNCOMMITTED": sql.LevelReadUncommitted, "READ-COMMITTED": sql.LevelReadCommitted,
	"REPEATABLE-READ": sql.LevelRepeatableRead, "SERIALIZABLE": sql.LevelSerializable,
}

// readServer fails if the server could lose a commit, or is otherwise unfit.
func readServer(ctx context.Context, conn *sql.Conn) (*server, error) {
	v, err := readPairs(ctx, conn, `SHOW VARIABLES WHERE Variable_name IN ('transaction_isolation', 'tx_isolation', 'binlog_format', 'innodb_flush_log_at_trx_commit',
		'innodb_read_only', 'log_bin', 'max_allowed_packet', 'max_statement_time', 'read_only', 'sync_binlog', 'transaction_read_only', 'tx_read_only',
		'completion_type', 'innodb_snapshot_isolation', 'group_replication_single_primary_mode', 'secure_timestamp', 'version', 'wsrep_on')`)
	if err != nil {
		return nil, fmt.Errorf("reading the settings of a MySQL or MariaDB server: %w", err)
	}
	if err := checkCluster(v); err != nil {
		return nil, err
	}
	s := &server{variables: v, level: levels[cmp.Or(v["transaction_isolation"], v["tx_isolation"])], read: time.Now()}
	if v["innodb_snapshot_isolation"] != "" {
		s.latest = "SET STATEMENT innodb_snapshot_isolation = 0 FOR "
	}
	s.maxPacket, _ = strconv.Atoi(v["max_allowed_packet"]) // zero is refused
	for _, name := range []string{"read_only", "innodb_read_only", "transaction_read_only", "tx_read_only"} {
		if v[name] != "" && v[name] != "OFF" {
			return nil, fmt.Errorf("%s is %s, as on a replica; connect to the primary", name, v[name])
		}
	}
	switch flush, logs := v["innodb_flush_log_at_trx_commit"], v["log_bin"] == "ON"; {
	case flush != "1" && flush != "3":
		return nil, fmt.Errorf("innodb_flush_log_at_trx_commit is %q, so a crash can lose a commit and a key can run twice; set it to 1", flush)
	case logs && v["sync_binlog"] != "1":
		return nil, fmt.Errorf("the binary log is on and sync_binlog is %q, so a crash can lose a commit and a key can run twice; set it to 1", v["sync_binlog"])
	case logs && v["binlog_format"] == "STATEMENT":
		return nil, errors.New("binlog_format is STATEMENT, so a replica could come to hold other records; set it to ROW or MIXED")
	case v["completion_type"] != "NO_CHAIN":
		return nil, fmt.Errorf("completion_type is %q, so a COMMIT does more than commit; set it to NO_CHAIN", v["completion_type"])
	case s.maxPacket < minPacket:
		return nil, fmt.Errorf("max_allowed_packet is %d, which is too small for a stored result; set it to 8M or more", s.maxPacket)
	}
	if err := conn.QueryRowContext(ctx, "SELECT coalesce(DATABASE(), '')").Scan(&s.database); err != nil {
		return nil, err
	}
	if s.database == "" {
		return nil, errors.New("the DSN names no database")
	}
	return s, nil
}

// checkCluster refuses servers on which locks, reads or the clock belong to one node of several.
func checkCluster(v map[string]string) error {
	const need = "; the store needs one MySQL or MariaDB primary, whose locks and clock all callers share"
	switch {
	case v["wsrep_on"] == "ON":
		return errors.New("wsrep_on is ON, as in a Galera cluster" + need)
	case v["group_replication_single_primary_mode"] == "OFF":
		return errors.New("group_replication_single_primary_mode is OFF" + need)
	case strings.Contains(v["version"], "Vitess"), strings.Contains(v["version"], "TiDB"):
		return fmt.Errorf("the server's version is %q"+need, v["version"])
	}
	return nil
}

func (c *session) checkSchema(ctx context.Context) error {
	version, err := c.queries().SchemaVersion(ctx)
	if err == nil {
		err = queries.MySQL.Check(int(version))
	}
	if err != nil {
		return err
	}
	engines, err := readPairs(ctx, c.conn, `SELECT table_name, coalesce(engine, 'a view') FROM information_schema.tables
		WHERE table_schema = DATABASE() AND table_name = 'idempotency_records'`)
	if engine, found := engines["idempotency_records"]; found && engine != "InnoDB" {
		return fmt.Errorf("idempotency_records is %s and not InnoDB; run ALTER TABLE idempotency_records ENGINE = InnoDB", engine)
	}
	return err
}

func readPairs(ctx context.Context, conn *sql.Conn, query string) (map[string]string, error) {
	rows, err := conn.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }() // Err has its error
	pairs := map[string]string{}
	for rows.Next() {
		var name, value string
		if err := rows.Scan(&name, &value); err != nil {
			return nil, err
		}
		pairs[name] = value
	}
	return pairs, rows.Err()
}

// lockName names the lock that a transaction holds on id. The lock only makes duplicates
// answer at once, and keeps them from waiting on the row, which can lock its neighbours.
func (s *server) lockName(id storage.ID) string {
	sum := sha256.Sum256([]byte(s.database + "\x00" + id.Scope + "\x00" + id.Key))
	return "idemgen." + hex.EncodeToString(sum[:16])
}
