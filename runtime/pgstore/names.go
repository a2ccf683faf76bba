package pgstore

import (
	"context"
	"regexp"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// names puts the schema in front of the tables that a statement mentions. A
// search path would be session state, which a pooler does not keep.
type names struct {
	schema    string
	qualified sync.Map // by statement
}

// tableName also matches the string literals that are cast to regclass.
var tableName = regexp.MustCompile(`'?\bidempotency_(records|migrations)\b`)

func (n *names) qualify(sql string) string {
	if n.schema == "" {
		return sql
	}
	known, _ := n.qualified.Load(sql)
	if text, ok := known.(string); ok {
		return text
	}
	prefix := pgx.Identifier{n.schema}.Sanitize() + "."
	text := tableName.ReplaceAllStringFunc(sql, func(match string) string {
		if table, inLiteral := strings.CutPrefix(match, "'"); inLiteral {
			return "'" + strings.ReplaceAll(prefix, "'", "''") + table
		}
		return prefix + match
	})
	n.qualified.Store(sql, text)
	return text
}

// A qualifiedTx is a DBTX that runs its statements under names.
type qualifiedTx struct {
	tx pgx.Tx
	*names
}

func (q qualifiedTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return q.tx.Exec(ctx, q.qualify(sql), args...)
}

func (q qualifiedTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return q.tx.Query(ctx, q.qualify(sql), args...)
}

func (q qualifiedTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return q.tx.QueryRow(ctx, q.qualify(sql), args...)
}
