package sqltext

import (
	"slices"
	"testing"
)

func TestStatementsAreReadAsTheirDatabaseReadsThem(t *testing.T) {
	for _, c := range []struct {
		syntax Syntax
		sql    string
		want   []Kind
	}{
		{Postgres, "-- name: Add :exec\r\nINSERT INTO t VALUES (1);\n", []Kind{Write}},
		{Postgres, "/* a /* b */ ; commit */ (SELECT 1);; end", []Kind{Query, End}},
		{Postgres, `SELECT '\'; COMMIT`, []Kind{Query, End}},
		{Postgres, `SELECT E'\'; COMMIT', 'it''s; END', $1, $a$ $$; END $a$, a$$; ABORT`, []Kind{Query, End}},
		{Postgres, "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END; TRUNCATE t", []Kind{Other, Other}},
		{Postgres, "BEGIN; START TRANSACTION; PREPARE TRANSACTION 'a'; PREPARE a AS SELECT", []Kind{End, End, End, Other}},
		{Postgres, "SAVEPOINT a; ROLLBACK WORK TO a; RELEASE a; ROLLBACK; SELECT to_json(1)", []Kind{Savepoint, RollbackTo, Release, End, Query}},
		{Postgres, "SELECT 'unended; COMMIT", []Kind{Query}},
		{Postgres, "SELECT $a$ unended", []Kind{Query}},

		{MySQL, "SELECT '\\'; COMMIT', `a;b`, \"c\\\";\" # ; COMMIT\n", []Kind{Query}},
		{MySQL, "SELECT 1--1; /* /* */ COMMIT", []Kind{Query, End}},
		{MySQL, "/*!50000 COMMIT */; /*M! TRUNCATE t */", []Kind{End, End}},
		{MySQL, "CREATE TABLE t (n INT); LOCK TABLES t WRITE; SET @@session.autocommit = 1; DROP TABLE t", []Kind{End, End, End, End}},
		{MySQL, "CREATE TEMPORARY TABLE t (n INT); DROP TEMPORARY TABLE t; SET @a = 1; CALL p()", []Kind{Other, Other, Other, Other}},
		{MySQL, "BEGIN NOT ATOMIC DO 1; END", []Kind{Other, Other}},

		{SQLite, "CREATE TRIGGER a AFTER INSERT ON t BEGIN SELECT CASE WHEN 1 THEN 2 END; END; END", []Kind{Other, End}},
		{SQLite, `SELECT [a;b], '\'; DROP TABLE t; BEGIN IMMEDIATE`, []Kind{Query, Other, End}},
	} {
		var got []Kind
		for st := range c.syntax.Statements(c.sql) {
			got = append(got, st.Kind)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%q: got %v, want %v", c.sql, got, c.want)
		}
	}
}

func TestSavepointHasOneNameHoweverItIsWritten(t *testing.T) {
	for st := range MySQL.Statements("SAVEPOINT `Sp1`; ROLLBACK TO SAVEPOINT sp1 ; RELEASE SAVEPOINT \"SP1\" -- done") {
		if st.Savepoint != "sp1" {
			t.Errorf("%q names %q", st.Text, st.Savepoint)
		}
	}
}

func TestOnlyMySQLsWritesAndLockingReadsPassTheSnapshotBy(t *testing.T) {
	for sql, want := range map[string][2]bool{ // on PostgreSQL, and on MySQL
		"SELECT sum(n) FROM t": {true, true},
		"SELECT spent(1)":      {true, true},
		"CALL pay()":           {true, true},
		"SELECT (SELECT sum(n) FROM t) FROM a FOR UPDATE":    {true, true},
		"SELECT n FROM t FOR UPDATE":                         {true, false},
		"SELECT n FROM t LOCK IN SHARE MODE":                 {true, false},
		"INSERT INTO t SELECT 1 WHERE (SELECT 1 FROM a) = 1": {true, false},
		"INSERT INTO t VALUES ('select') RETURNING id":       {false, false},
		"SELECT LAST_INSERT_ID()":                            {false, false},
		"SELECT now()":                                       {false, false},
		"SET @a = 1":                                         {false, false},
	} {
		for i, syntax := range []Syntax{Postgres, MySQL} {
			for st := range syntax.Statements(sql) {
				if got := syntax.ReadsSnapshot(st); got != want[i] {
					t.Errorf("%q in syntax %d: got %v", sql, syntax, got)
				}
			}
		}
	}
}

func TestWriteThatReturnsOldRowsReadsThem(t *testing.T) {
	for sql, want := range map[string]bool{
		"SELECT n FROM t FOR UPDATE": true, "UPDATE t SET m = 1 RETURNING n": true, "CALL p()": true,
		"UPDATE t SET m = 'returning'": false, "INSERT INTO t VALUES (1) RETURNING id": false, "SET LOCAL a.b = 1": false,
	} {
		for st := range Postgres.Statements(sql) {
			if got := Postgres.ReadsRows(st); got != want {
				t.Errorf("%q: got %v", sql, got)
			}
		}
	}
}
