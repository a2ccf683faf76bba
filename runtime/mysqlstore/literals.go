package mysqlstore

import (
	"context"
	"database/sql"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/idemgen/idemgen/runtime/mysqlstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// literals sends a statement with its arguments written into it, which takes one round
// trip where the driver would take two. Text goes as hexadecimal, so that no character
// set or sql_mode can give it another meaning.
type literals struct {
	db.DBTX
	*server
}

func (l literals) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	// The server would close the connection, and leave the write in doubt.
	if query = l.inline(query, args); len(query)+16 > l.maxPacket {
		return nil, fmt.Errorf("a statement of %d bytes exceeds the server's max_allowed_packet: %w", len(query), mysql.ErrPktTooLarge)
	}
	return l.DBTX.ExecContext(ctx, query)
}

func (l literals) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	return l.DBTX.QueryContext(ctx, l.inline(query, args))
}

func (l literals) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	return l.DBTX.QueryRowContext(ctx, l.inline(query, args))
}

func (s *server) inline(query string, args []any) string {
	return s.qualify(replaceMarks(query, args, appendLiteral))
}

// qualify names the database of the one table in query. The service may
// have sent USE on the session, and that database may have such a table too.
func (s *server) qualify(query string) string {
	for _, keyword := range []string{"INTO ", "UPDATE ", "FROM "} {
		if before, after, found := strings.Cut(query, keyword+"idempotency_"); found {
			return before + keyword + "`" + strings.ReplaceAll(s.database, "`", "``") + "`.idempotency_" + after
		}
	}
	return query
}

// replaceMarks has add write each argument in place of its question mark. query is
// the store's own, and has no others.
func replaceMarks(query string, args []any, add func([]byte, any) []byte) string {
	if len(args) == 0 {
		return query
	}
	text := make([]byte, 0, len(query)+32*len(args))
	for _, arg := range args {
		before, after, _ := strings.Cut(query, "?")
		text, query = add(append(text, before...), arg), after
	}
	return string(append(text, query...))
}

func appendLiteral(text []byte, value any) []byte {
	switch v := value.(type) {
	case int32:
		return strconv.AppendInt(text, int64(v), 10)
	case int64:
		return strconv.AppendInt(text, v, 10)
	case string:
		return appendHex(text, []byte(v))
	case []byte:
		if v == nil {
			return append(text, "NULL"...)
		}
		return appendHex(text, v)
	}
	return append(text, '?') // which the server refuses
}

func appendHex(text, data []byte) []byte {
	return append(hex.AppendEncode(append(text, "X'"...), data), '\'')
}

// write returns the statement's [stamp], and how many rows it changed. Each write changes
// updated_at, so that is also the number of rows found, which a DSN may ask for.
func (l literals) write(ctx context.Context, st *statement) (at int64, rows int, err error) {
	result, err := l.ExecContext(ctx, st.prefix+st.String(), st.args...)
	if err != nil {
		return 0, 0, err
	}
	at, _ = result.LastInsertId() // the driver fails neither
	n, _ := result.RowsAffected()
	return at, int(n), nil
}

// writeAll sends the statement for ws in parts, each of which fits a packet and the
// memory that the server allows for planning. It returns how many rows they changed.
func (l literals) writeAll(ctx context.Context, ws []storage.Write, build func([]storage.Write) *statement) (rows int, _ error) {
	for part := range slices.Chunk(ws, 250) {
		_, n, err := l.write(ctx, build(part))
		if rows += n; err != nil {
			return 0, err
		}
	}
	return rows, nil
}
