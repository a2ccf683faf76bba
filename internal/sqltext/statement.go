// Package sqltext reads just enough of a user's SQL to tell what it does to a transaction.
package sqltext

import (
	"iter"
	"slices"
	"strings"
)

// A Syntax is one database's way of quoting, commenting and ending a transaction.
type Syntax int

// The syntaxes.
const (
	Postgres Syntax = iota
	MySQL
	SQLite
)

// A Kind is what a statement does, as its first words show.
type Kind int

// The kinds.
const (
	Other      Kind = iota // it may do anything, as CALL and SET may
	Query                  // it starts like a SELECT
	Write                  // it changes rows
	Savepoint              // SAVEPOINT
	Release                // RELEASE SAVEPOINT
	RollbackTo             // ROLLBACK TO SAVEPOINT
	End                    // it ends the transaction, or begins another
)

// A Statement is one of those in a text.
type Statement struct {
	Kind      Kind
	Savepoint string // the one that it names, in lower case and without quotes
	Text      string
}

// Statements returns those in sql.
func (s Syntax) Statements(sql string) iter.Seq[Statement] {
	return func(yield func(Statement) bool) {
		for sql != "" {
			text := sql[:s.statementLength(sql)]
			sql = sql[len(text):]
			if first, rest := s.next(text); first != "" && first != ";" {
				kind, savepoint := s.classify(first, rest)
				if !yield(Statement{kind, savepoint, text}) {
					return
				}
			}
		}
	}
}

// IsEmpty reports whether sql has only blanks, comments and semicolons.
func (s Syntax) IsEmpty(sql string) bool {
	first, rest := s.next(sql)
	for first == ";" {
		first, rest = s.next(rest)
	}
	return first == ""
}

func is(token string, words ...string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return len(word) == len(token) && strings.EqualFold(word, token) })
}

// words returns the tokens of sql, without the semicolon at its end.
func (s Syntax) words(sql string) (words []string) {
	for token, rest := s.next(sql); token != "" && token != ";"; token, rest = s.next(rest) {
		words = append(words, token)
	}
	return words
}

func has(words []string, word string) bool {
	return slices.ContainsFunc(words, func(token string) bool { return is(token, word) })
}

func (s Syntax) classify(first, rest string) (Kind, string) {
	switch {
	case is(first, "insert", "update", "delete", "replace", "merge"):
		return Write, ""
	case is(first, "select", "with", "(", "values", "table", "show"):
		return Query, ""
	}
	words := append([]string{first}, s.words(rest)...)
	second, last := words[min(1, len(words)-1)], strings.ToLower(strings.Trim(words[len(words)-1], "\"`'[]"))
	switch {
	case is(first, "savepoint"):
		return Savepoint, last
	case is(first, "release"):
		return Release, last
	case is(first, "rollback") && has(words, "to"):
		return RollbackTo, last
	case is(first, "commit", "rollback", "start"), is(first, "begin") && !is(second, "not"), // MariaDB has blocks in BEGIN NOT ATOMIC
		s != MySQL && is(first, "end", "abort"), is(first, "prepare") && is(second, "transaction"):
		return End, ""
	case s != MySQL:
	case is(first, "create", "drop") && !has(words[:min(4, len(words))], "temporary") && !is(second, "prepare"),
		is(first, "alter", "rename", "truncate", "lock", "xa", "grant", "revoke", "optimize", "repair", "flush"),
		is(first, "set") && has(words, "autocommit"):
		return End, ""
	}
	return Other, ""
}

// statementLength measures the first statement in sql. The body of a function or
// trigger has semicolons of its own.
func (s Syntax) statementLength(sql string) int {
	if !strings.Contains(sql, ";") {
		return len(sql)
	}
	first, _ := s.next(sql)
	var previous, token string
	rest := sql
	for inBody, trigger := false, false; rest != ""; previous = token {
		switch token, rest = s.next(rest); {
		case s == SQLite && is(first, "create") && is(token, "trigger"):
			trigger = true
		case s == Postgres && is(previous, "begin") && is(token, "atomic"), trigger && is(token, "begin"):
			inBody = true
		case is(previous, ";", "atomic") && is(token, "end"):
			inBody = false
		case token == ";" && !inBody:
			return len(sql) - len(rest)
		}
	}
	return len(sql)
}

// ReadsRows reports whether st may show rows that were there before it.
func (s Syntax) ReadsRows(st Statement) bool {
	first, rest := s.next(st.Text)
	return st.Kind == Query || is(first, "call", "execute") || is(first, "update", "delete", "merge") && has(s.words(rest), "returning")
}

// ReadsSnapshot reports whether st may read rows as they were when a repeatable-read
// transaction took its snapshot. On MySQL, a write or a locking read gets the latest rows.
func (s Syntax) ReadsSnapshot(st Statement) bool {
	words := s.words(st.Text)
	switch {
	case st.Kind == Other && is(words[0], "call", "execute", "do", "begin"):
		return true
	case st.Kind == Write && s == MySQL, st.Kind != Query && !has(words, "select"), is(words[0], "show"):
		return false
	case !has(words, "from") && (has(words, "last_insert_id") || IsPlainRead(st.Text)):
		return false
	}
	unlocked := 0
	for i, word := range words {
		if is(word, "select", "table") {
			unlocked++
		} else if s == MySQL && i > 0 && is(words[i-1], "for", "in") && is(word, "update", "share") {
			unlocked--
		}
	}
	return unlocked > 0
}
