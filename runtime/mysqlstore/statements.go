package mysqlstore

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// This file has the statements on a list of records, which sqlc cannot write.

const (
	now = "UNIX_TIMESTAMP() * 1000000 + MICROSECOND(NOW(6))"
	// table is always searched by key. A scan would wait for the rows of other calls.
	table = "idempotency_records r FORCE INDEX (PRIMARY)"
)

// A statement is SQL and the arguments for its question marks.
type statement struct {
	strings.Builder
	args []any
}

func (s *statement) add(sql string, args ...any) *statement {
	s.WriteString(sql)
	s.args = append(s.args, args...)
	return s
}

// A column is one that a write sets to sql, with value for its question mark.
type column struct {
	name, sql string
	value     func(*storage.Write) any
}

// columns ends with the revision, because an UPDATE reads it while it sets the others.
var columns = []column{
	{"created_at", "coalesce(nullif(?, 0), " + now + ")", func(w *storage.Write) any {
		if w.Record.CreatedAt.IsZero() {
			return int64(0)
		}
		return w.Record.CreatedAt.UnixMicro()
	}},
	{"expires_at", now + " + ?", func(w *storage.Write) any { return w.TTL.Microseconds() }},
	{"owner", "?", func(w *storage.Write) any { return w.Record.Owner }},
	{"status", "?", func(w *storage.Write) any { return int64(w.Record.Status) }},
	{"operation", "?", func(w *storage.Write) any { return w.Record.Operation }},
	{"state", "?", func(w *storage.Write) any { return string(w.Record.State) }},
	{"label", "?", func(w *storage.Write) any { return w.Record.Label }},
	{"request_hash", "?", func(w *storage.Write) any { return string(w.Record.Hash) }},
	{"body", "?", func(w *storage.Write) any { return w.Record.Body }},
	{"detail", "?", func(w *storage.Write) any { return w.Record.Detail }},
	{"revision", "?", func(w *storage.Write) any { return w.Record.Revision }},
}

// stamp is the time of a write. MySQL has no RETURNING, so it comes back as the insert's ID.
const stamp = "LAST_INSERT_ID(" + now + ")"

// checkLengths refuses what the server might cut short.
func checkLengths(w storage.Write) error {
	r := &w.Record
	if len(w.ID.Key) > 255 || len(r.State) > 32 || max(len(w.ID.Scope), len(r.Operation), len(r.Label), len(r.Hash)) > 1024 {
		return fmt.Errorf("a key may have 255 bytes, and a scope, operation or label 1024; they have %d, %d, %d and %d",
			len(w.ID.Key), len(w.ID.Scope), len(r.Operation), len(r.Label))
	}
	return nil
}

// insert adds each of ws that has no record yet, and whose lock passes condition. It
// goes in the order of the keys, so that two such statements cannot deadlock.
func (s *server) insert(ws []storage.Write, condition string) *statement {
	st := new(statement).add("INSERT IGNORE INTO idempotency_records (scope, `key`, updated_at")
	for _, c := range columns {
		st.add(", ").add(c.name)
	}
	separator := ") "
	for _, w := range slices.SortedFunc(slices.Values(ws), func(a, b storage.Write) int {
		return cmp.Or(cmp.Compare(a.ID.Scope, b.ID.Scope), cmp.Compare(a.ID.Key, b.ID.Key))
	}) {
		st.add(separator).add("SELECT ?, ?, "+stamp, w.ID.Scope, w.ID.Key)
		for _, c := range columns {
			st.add(", ").add(c.sql, c.value(&w))
		}
		st.add(" FROM DUAL WHERE ").add(condition, s.lockName(w.ID))
		separator = " UNION ALL "
	}
	return st
}

// claim is an insert that takes the key's lock.
func (s *server) claim(w storage.Write) *statement {
	return s.insert([]storage.Write{w}, "GET_LOCK(?, 0)")
}

// update applies each of ws whose record has the revision that it expects. No two may expect the same.
func update(ws []storage.Write) *statement {
	st := new(statement).add("UPDATE " + table)
	separator := " SET "
	for _, c := range columns {
		if c.name == "expires_at" { // a method may have set its session's clock back
			c.sql = "greatest(updated_at, " + now + ") + ?"
		}
		st.add(separator)
		separator = ", "
		if st.add(c.name).add(" = "); len(ws) == 1 {
			st.add(c.sql, c.value(&ws[0]))
			continue
		}
		before, after, _ := strings.Cut(c.sql, "?")
		st.add(before).add("CASE revision")
		for i := range ws {
			st.add(" WHEN ? THEN ?", ws[i].Expect, c.value(&ws[i]))
		}
		st.add(" END").add(after)
	}
	return st.add(", updated_at = " + stamp).where(ws)
}

// remove starts with a part for MariaDB alone, whose sql_safe_updates takes a list of keys for a scan.
func remove(ws []storage.Write) *statement {
	return new(statement).add("/*M! SET STATEMENT sql_safe_updates = 0 FOR */ DELETE r FROM " + table).where(ws)
}

// where selects the records of ws that have the revision they expect.
func (s *statement) where(ws []storage.Write) *statement {
	separator := " WHERE ("
	for _, w := range ws {
		s.add(separator).add("scope = ? AND `key` = ? AND revision = ?", w.ID.Scope, w.ID.Key, w.Expect)
		separator = " OR "
	}
	return s.add(")")
}

func reserve(ws []storage.Write, d time.Duration) *statement {
	return new(statement).add("UPDATE "+table+" SET expires_at = "+now+" + ?", d.Microseconds()).where(ws)
}
