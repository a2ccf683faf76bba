package pgstore

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/idemgen/idemgen/runtime/internal/sqltx"
	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

const settingsAge = time.Second

// settings are the service's own. Asking for them in every transaction would cost
// a tenth of the throughput, so one transaction each second does it for the rest.
type settings struct {
	db.SettingsRow
	read time.Time
}

// An entry is how one transaction starts.
type entry struct {
	db.EnterParams
	learns bool
}

func (d *database[S]) entry(o storage.TxOptions) entry {
	known := d.settings.Load()
	ours := min((o.Timeout + sqltx.Grace).Milliseconds(), math.MaxInt32)
	tighter := func(theirs int64) string {
		if theirs == 0 {
			theirs = ours
		}
		return strconv.FormatInt(min(ours, theirs), 10)
	}
	return entry{
		db.EnterParams{IdleLimit: tighter(known.IdleLimit), StatementLimit: tighter(known.StatementLimit)},
		time.Since(known.read) > settingsAge,
	}
}

// enter is part of a script, and comes right after BEGIN.
func (d *database[S]) enter(ctx context.Context, q *db.Queries, e entry, lock pgtype.Int8) db.EnterRow {
	if e.learns {
		if row, err := q.Settings(ctx); err == nil {
			d.settings.Store(&settings{row, time.Now()})
		}
	}
	e.LockID = lock
	row, _ := q.Enter(ctx, e.EnterParams)
	return row
}

// checkSame notices that the method has sent a COMMIT or ROLLBACK as SQL. run runs
// a script on its connection.
func checkSame(ctx context.Context, began time.Time, run func(context.Context, func(*db.Queries)) error) error {
	var now time.Time
	err := run(ctx, func(q *db.Queries) { now, _ = q.Began(ctx) })
	if err == nil && !now.Equal(began) {
		return storage.ErrTxEnded
	}
	return err
}
