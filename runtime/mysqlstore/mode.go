package mysqlstore

import (
	"database/sql"
	"fmt"
	"strings"
	"time"
)

// A mode is how the store has set a session up. In the zero mode, each statement is read
// committed and commits by itself, whatever the DSN says.
type mode struct {
	level   sql.IsolationLevel
	seconds int // how long a transaction may stand idle, or spend on one statement
}

// maxSeconds is within the range of every time limit.
const maxSeconds = 2_000_000

func transactionMode(level sql.IsolationLevel, limit time.Duration) mode {
	return mode{level, int(min((limit+time.Second-1)/time.Second, maxSeconds))}
}

func (m mode) transacts() bool { return m.seconds > 0 }

// A setting is a variable of the session, and the expression that it is set to.
type setting struct{ name, value string }

func (s *server) settings(m mode) []setting {
	// MariaDB before 11.1 has other names for two.
	isolation, readOnly := s.known("transaction_isolation", "tx_isolation"), s.readOnly()
	if !m.transacts() {
		return []setting{{"autocommit", "1"}, {isolation, "'read-committed'"}}
	}
	atMost := func(name string, limit int) setting {
		// On MySQL, a choice between a signed and an unsigned number is a decimal, which no limit takes.
		return setting{name, fmt.Sprintf("IF(@@session.%s > 0 AND @@session.%[1]s < %d, @@session.%[1]s, CAST(%[2]d AS UNSIGNED))", name, limit)}
	}
	settings := []setting{
		{"autocommit", "0"}, {readOnly, "0"}, {isolation, "'" + strings.ToLower(strings.ReplaceAll(m.level.String(), " ", "-")) + "'"},
		// These end the session of a frozen process,
		{"wait_timeout", fmt.Sprint(m.seconds)}, atMost("net_read_timeout", m.seconds), atMost("net_write_timeout", m.seconds),
		// and these its last statement.
		atMost("innodb_lock_wait_timeout", m.seconds), atMost("lock_wait_timeout", m.seconds),
	}
	if s.variables["max_statement_time"] == "" { // MySQL
		return append(settings, atMost("max_execution_time", 1000*m.seconds))
	}
	// On MariaDB, the last two take the place of wait_timeout in a transaction.
	return append(settings, atMost("max_statement_time", m.seconds),
		atMost("idle_transaction_timeout", m.seconds), atMost("idle_write_transaction_timeout", m.seconds), atMost("idle_readonly_transaction_timeout", m.seconds))
}

func (s *server) readOnly() string { return s.known("transaction_read_only", "tx_read_only") }

func (s *server) known(name, otherwise string) string {
	if s.variables[name] == "" {
		return otherwise
	}
	return name
}

// enter returns the statement that sets a session up, and leave the one that puts it back
// as it was. Each setting is saved in a user variable meanwhile.
//
// enter fails with [inTransaction] if the service has left a transaction open. Its
// first assignment is for the next transaction only, which the server refuses inside one.
func (s *server) statements(m mode) (enter, leave string) {
	set, restore := []string{"@@" + s.readOnly() + "=0"}, []string{}
	for _, v := range s.settings(m) {
		variable, saved := "@@session."+v.name, "@idemgen_"+v.name
		set, restore = append(set, saved+"="+variable, variable+"="+v.value), append(restore, variable+"="+saved)
	}
	if v := s.variables["secure_timestamp"]; m.transacts() && (v == "" || v == "NO") { // a method may stop the clock that leases go by
		restore = append(restore, "@@session.timestamp=DEFAULT")
	}
	return "SET " + strings.Join(set, ","), "SET " + strings.Join(restore, ",")
}
