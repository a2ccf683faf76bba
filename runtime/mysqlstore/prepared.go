package mysqlstore

import (
	"context"
	"database/sql"
	"encoding/hex"
	"runtime"
	"slices"

	"github.com/idemgen/idemgen/runtime/internal/guard"
	"github.com/idemgen/idemgen/runtime/storage"
)

// prepared has the two statements of a transactional call, which cost the server
// half as much when it need not parse them. They are nil if it would not prepare them.
type prepared struct{ claim, finish *sql.Stmt }

// prepare needs a connection, so its caller must have none yet.
func (s *Store) prepare(ctx context.Context, server *server) prepared {
	if p := s.prepared.Load(); p != nil {
		return *p
	}
	if !s.prepared.CompareAndSwap(nil, new(prepared)) {
		return prepared{}
	}
	var failure error
	prepare := func(st *statement) (stmt *sql.Stmt) {
		if failure == nil {
			stmt, failure = s.pool.Pool.PrepareContext(ctx, server.qualify(replaceMarks(st.String(), st.args, appendMark)))
		}
		if stmt != nil { // a Store has no Close
			runtime.AddCleanup(s, func(stmt *sql.Stmt) { go func() { _ = stmt.Close() }() }, stmt)
		}
		return stmt
	}
	p := prepared{prepare(server.claim(storage.Write{})), prepare(update(make([]storage.Write, 1), "lock"))}
	if p.claim == nil && number(failure) == 0 { // the server has not answered, so the next call asks again
		s.prepared.Store(nil)
		return prepared{}
	}
	s.prepared.Store(&p)
	return p
}

// appendMark has text arrive as hexadecimal, as it does in [literals].
func appendMark(text []byte, arg any) []byte {
	if _, isNumber := arg.(int64); isNumber {
		return append(text, '?')
	}
	return append(text, "UNHEX(?)"...)
}

// changePrepared runs stmt with the arguments of st. It returns [guard.ErrChanged] unless that changes one row.
func (c *session) changePrepared(ctx context.Context, stmt *sql.Stmt, st *statement) error {
	if c.bound[stmt] == nil {
		c.bound[stmt] = c.tx.StmtContext(ctx, stmt)
	}
	args := slices.Clone(st.args)
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = hex.EncodeToString([]byte(text))
		} else if data, ok := arg.([]byte); ok && data != nil {
			args[i] = hex.EncodeToString(data)
		}
	}
	result, err := c.bound[stmt].ExecContext(ctx, args...)
	if err != nil {
		delete(c.bound, stmt) // it would keep an error of preparing
		return err
	}
	if n, _ := result.RowsAffected(); n != 1 { // the driver does not fail that
		return guard.ErrChanged
	}
	return nil
}
