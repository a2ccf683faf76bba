package mysqlstore

import (
	"database/sql"
	"strconv"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/handle"
)

// maxSeconds is within the range of every time limit.
const maxSeconds = 2_000_000

// limits are the statements that set a session up for one transaction, and put it
// back as it was. Each setting is saved in a user variable meanwhile.
type limits struct {
	set, restore string
	isolation    string // the variable that has the session's level
}

// limitsFor returns those of a server with the given variables.
func limitsFor(variables map[string]string) limits {
	settings := [][2]string{
		// A deadlock ends the transaction. What the method sends next must not commit.
		{"autocommit", "0"},
		// This applies from the next transaction on, and so shows a COMMIT or ROLLBACK that was not the store's.
		{"transaction_read_only", "1"},
		// These end the session of a frozen process.
		{"wait_timeout", "?"}, {"net_read_timeout", "?"}, {"net_write_timeout", "?"},
		// These end its last statement. They undo only that statement, which a method
		// might not notice, so none may fire while the transaction can still commit.
		{"innodb_lock_wait_timeout", "?"}, {"lock_wait_timeout", "?"}, {"max_execution_time", "?000"},
	}
	isolation := "@@session.transaction_isolation"
	if variables["transaction_read_only"] == "" { // MariaDB before 11.1
		settings[1][0], isolation = "tx_read_only", "@@session.tx_isolation"
	}
	if variables["max_statement_time"] != "" { // MariaDB
		settings[len(settings)-1] = [2]string{"max_statement_time", "?"}
	}
	var set, restore []string
	for _, s := range settings {
		variable, saved := "@@session."+s[0], "@idemgen_"+s[0]
		set, restore = append(set, saved+"="+variable, variable+"="+s[1]), append(restore, variable+"="+saved)
	}
	if v := variables["secure_timestamp"]; v == "" || v == "NO" { // a method may stop the clock that leases go by
		restore = append(restore, "@@session.timestamp=DEFAULT")
	}
	return limits{"SET " + strings.Join(set, ","), "SET " + strings.Join(restore, ","), isolation}
}

// setFor returns the statement for a transaction that may last for limit. It notes
// the level for sqlhandle, since the server shows only that of the session.
func (l limits) setFor(limit time.Duration, isolation sql.IsolationLevel) string {
	level := l.isolation
	if isolation != sql.LevelDefault {
		level = "'" + isolation.String() + "'"
	}
	return strings.ReplaceAll(l.set, "?", strconv.Itoa(int(min((limit+time.Second-1)/time.Second, maxSeconds)))) +
		"," + handle.MySQLIsolation + "=" + level
}
