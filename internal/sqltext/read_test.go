package sqltext

import "testing"

func TestMySQLsDialectIsReadAsMySQLReadsIt(t *testing.T) {
	for sql, want := range map[string]bool{
		"SELECT `key`, `update` FROM `order items` USE INDEX (a) WHERE id = ?":            true,
		"SELECT IF(a, DATE_FORMAT(b, '%Y'), BIN_TO_UUID(c)), UNIX_TIMESTAMP() FROM t":     true,
		"SELECT doc #> '{a}', doc #>> '{b}' /* PostgreSQL's operators,\n not comments */": true,

		"SELECT 1 FROM t LOCK IN SHARE MODE":    false,
		"SELECT NEXT VALUE FOR s":               false,
		"SELECT GET_LOCK('a', 1)":               false,
		"SELECT LAST_INSERT_ID(7)":              false,
		"SELECT `pay`(1)":                       false,
		"SELECT `'`, pay(), `'`":                false,
		"SELECT 1 /*!50000 , pay() */":          false,
		"SELECT 1 /*M! , pay() */":              false,
		"SELECT 1 # it's\n, pay() # that's all": false,
		`SELECT "\"", pay(), "\""`:              false,
	} {
		if got := IsPlainRead(sql); got != want {
			t.Errorf("%q: got %v", sql, got)
		}
	}
}

func TestOnlyAPlainSelectIsARead(t *testing.T) {
	for sql, want := range map[string]bool{
		"-- name: UpdateCount :one\nSELECT count(*) FROM t WHERE id IN ($1, $2);\n": true,
		"select 'delete; f(', \"update\", updated_at from t /* insert */":           true,
		"WITH r(n) AS (SELECT 1) SELECT coalesce(n, 0)::numeric(9, 2) FROM r":       true,
		"SELECT share FROM (VALUES (?)) AS t(share)":                                true,

		"":                                     false,
		"DELETE FROM t":                        false,
		"CALL pay()":                           false,
		"SELECT 1; TRUNCATE t":                 false,
		"SELECT * INTO copy FROM t":            false,
		"SELECT 1 FROM t FOR NO KEY UPDATE":    false,
		"SELECT 1 FROM t FOR SHARE":            false,
		"SELECT 1 FROM t FOR KEY SHARE":        false,
		"SELECT nextval('s')":                  false,
		"SELECT * FROM pay /* c */ ($1)":       false,
		"SELECT billing.sum(1)":                false,
		`SELECT "pay"(1)`:                      false,
		"SELECT $$'$$, pay(), $$'$$":           false,
		`SELECT E'\'', pay(), E'\''`:           false,
		"SELECT /* /* */ ' */ pay() -- '":      false,
		"WITH d AS (DELETE FROM t) SELECT 1":   false,
		"WITH d AS (SELECT 1) REPLACE INTO t ": false,
	} {
		if got := IsPlainRead(sql); got != want {
			t.Errorf("%q: got %v", sql, got)
		}
	}
}
