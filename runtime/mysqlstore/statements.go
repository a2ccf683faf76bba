package mysqlstore

import (
	"cmp"
	"fmt"
	"reflect"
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
	args   []any
	prefix string // goes before the SQL
}

func newStatement(rows int) *statement {
	s := &statement{args: make([]any, 0, 16*rows)}
	s.Grow(512 + 128*rows)
	return s
}

func (s *statement) add(sql string, args ...any) *statement {
	s.WriteString(sql)
	s.args = append(s.args, args...)
	return s
}

// A column is one that a write sets to sql, with value for its question mark.
type column struct {
	name, sql string
	inValues  string // a cheaper sql for a list of values, which can read updated_at
	inUpdate  string // another for an update
	value     func(*storage.Write) any
}

// columns ends with the revision, because an UPDATE reads it while it sets the others.
var columns = []column{
	{name: "created_at", sql: "coalesce(nullif(?, 0), " + now + ")", inValues: "coalesce(nullif(?,0),updated_at)", value: func(w *storage.Write) any {
		if w.Record.CreatedAt.IsZero() {
			return int64(0)
		}
		return w.Record.CreatedAt.UnixMicro()
	}},
	// A method may have set its session's clock back.
	{name: "expires_at", sql: now + " + ?", inValues: "updated_at+?", inUpdate: "greatest(updated_at, " + now + ") + ?", value: func(w *storage.Write) any {
		return w.TTL.Microseconds()
	}},
	{name: "owner", sql: "?", value: func(w *storage.Write) any { return w.Record.Owner }},
	{name: "status", sql: "?", value: func(w *storage.Write) any { return int64(w.Record.Status) }},
	{name: "operation", sql: "?", value: func(w *storage.Write) any { return w.Record.Operation }},
	{name: "state", sql: "?", value: func(w *storage.Write) any { return string(w.Record.State) }},
	{name: "label", sql: "?", value: func(w *storage.Write) any { return w.Record.Label }},
	{name: "request_hash", sql: "?", value: func(w *storage.Write) any { return string(w.Record.Hash) }},
	{name: "body", sql: "?", value: func(w *storage.Write) any { return w.Record.Body }},
	{name: "detail", sql: "?", value: func(w *storage.Write) any { return w.Record.Detail }},
	{name: "revision", sql: "?", value: func(w *storage.Write) any { return w.Record.Revision }},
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

// into starts an insert. Its values are the scope, the key, updated_at and the columns.
var into = func() string {
	names := []string{"scope", "`key`", "updated_at"}
	for _, c := range columns {
		names = append(names, c.name)
	}
	return "INSERT IGNORE INTO idempotency_records (" + strings.Join(names, ", ") + ") "
}()

// insert adds w if it has no record yet, and its lock passes condition.
func (s *server) insert(w *storage.Write, condition string) *statement {
	st := newStatement(1).add(into+"SELECT ?,?,"+stamp, w.ID.Scope, w.ID.Key)
	for _, c := range columns {
		st.add(",").add(c.sql, c.value(w))
	}
	return st.add(" FROM DUAL WHERE ").add(condition, s.lockName(w.ID))
}

// claim is an insert that takes the key's lock.
func (s *server) claim(w storage.Write) *statement { return s.insert(&w, "GET_LOCK(?, 0)") }

// insertAll adds each of ws that has no record yet, in the order of the keys, so that two such
// statements cannot deadlock. A list of values costs half as much as one of SELECTs, but has no
// WHERE. So it overflows a number, and fails as a whole, if a key is locked.
func (s *server) insertAll(ws []storage.Write) *statement {
	slices.SortFunc(ws, func(a, b storage.Write) int {
		return cmp.Or(cmp.Compare(a.ID.Scope, b.ID.Scope), cmp.Compare(a.ID.Key, b.ID.Key))
	})
	st := newStatement(len(ws)).add(into+"VALUES (?,?,"+stamp+" + ((~0 + (NOT (TRUE", ws[0].ID.Scope, ws[0].ID.Key)
	for i := range ws {
		st.add(" AND IS_FREE_LOCK(?)", s.lockName(ws[i].ID))
	}
	st.add("))) = 0)")
	for i := range ws {
		if i > 0 {
			st.add(",(?,?,"+now, ws[i].ID.Scope, ws[i].ID.Key)
		}
		for _, c := range columns {
			st.add(",").add(cmp.Or(c.inValues, c.sql), c.value(&ws[i]))
		}
		st.add(")")
	}
	return st
}

// update applies each of ws whose record has the revision that it expects. No two may expect
// the same. It also frees the lock of that name, if there is one.
func update(ws []storage.Write, lock string) *statement {
	st := newStatement(len(ws)).add("UPDATE " + table + " SET ")
	values := make([]any, len(ws))
	for _, c := range columns {
		for i := range ws {
			values[i] = c.value(&ws[i])
		}
		before, after, _ := strings.Cut(cmp.Or(c.inUpdate, c.sql), "?")
		if st.add(c.name).add("=").add(before); allEqual(values) {
			st.add("?", values[0])
		} else {
			st.add("CASE revision")
			for i := range ws {
				st.add(" WHEN ? THEN ?", ws[i].Expect, values[i])
			}
			st.add(" END")
		}
		st.add(after).add(",")
	}
	if st.add("updated_at=" + stamp); lock != "" {
		st.add("+0*coalesce(RELEASE_LOCK(?),0)", lock)
	}
	return st.where(ws)
}

func allEqual(values []any) bool {
	return !slices.ContainsFunc(values[1:], func(v any) bool { return !reflect.DeepEqual(v, values[0]) })
}

// remove starts with a part for MariaDB alone, whose sql_safe_updates takes a list of keys for a scan.
func remove(ws []storage.Write) *statement {
	return new(statement).add("/*M! SET STATEMENT sql_safe_updates = 0 FOR */ DELETE r FROM " + table).where(ws)
}

// where selects the records of ws that have the revision they expect.
func (s *statement) where(ws []storage.Write) *statement {
	separator := " WHERE ("
	for i := range ws {
		s.add(separator).add("scope=? AND `key`=? AND revision=?", ws[i].ID.Scope, ws[i].ID.Key, ws[i].Expect)
		separator = " OR "
	}
	return s.add(")")
}

func reserve(ws []storage.Write, d time.Duration) *statement {
	return new(statement).add("UPDATE "+table+" SET expires_at = "+now+" + ?", d.Microseconds()).where(ws)
}
