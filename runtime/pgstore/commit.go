package pgstore

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

var errUnconfirmed = errors.New("the commit's wait for the synchronous standby was cancelled")

// commit sends a COMMIT by itself. With a standby it is never cancelled, because that would
// show the write to others before the standby has it. If ctx ends first, it is left waiting
// on its connection. So is any on another driver, which need not give up on a silent network.
func (s *session) commit(ctx context.Context, hasStandby bool) error {
	if s.conn != nil && !hasStandby {
		return s.send(ctx, func(b db.DBTX, _ *db.Queries) { command(ctx, b, "COMMIT") })
	}
	if err := ctx.Err(); err != nil {
		s.unsound = true
		return err
	}
	done := make(chan error, 1)
	go func() {
		if s.conn != nil {
			done <- s.use(func() error { return confirmedCommit(s.conn.PgConn()) })
			return
		}
		_, err := s.sql.ExecContext(context.WithoutCancel(ctx), "COMMIT")
		done <- err
	}()
	select {
	case err := <-done:
		s.unsound = err != nil && !errors.Is(refusal(err), storage.ErrTxRefused)
		return err
	case <-ctx.Done():
		s.waiting = done
		return ctx.Err()
	}
}

// confirmedCommit fails if the commit stopped waiting for the standby. PostgreSQL reports
// such a commit as a success, after a warning that only pgx's low level shows. That level
// also sends no cancel request when the connection breaks.
func confirmedCommit(conn *pgconn.PgConn) (result error) {
	frontend := conn.Frontend()
	frontend.SendQuery(&pgproto3.Query{String: "COMMIT"})
	if err := frontend.Flush(); err != nil {
		return err
	}
	for receive := frontend.Receive; ; {
		message, err := receive()
		if err != nil {
			return errors.Join(result, err)
		}
		switch m := message.(type) {
		case *pgproto3.NoticeResponse:
			if m.Routine == "SyncRepWaitForLSN" { // the warning has no code, and its text is translated
				result = errUnconfirmed
			}
			continue
		case *pgproto3.ErrorResponse:
			result = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CommandComplete:
		case *pgproto3.ReadyForQuery:
			return result
		default:
			continue
		}
		// The wait is over, and pgx must see the rest to know the connection's state.
		receive = func() (pgproto3.BackendMessage, error) { return conn.ReceiveMessage(context.Background()) }
	}
}
