package pgstore

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	// limitGrace puts the limits on a transaction after the method's own timeout,
	// so that they only end that of a method or a process that has stopped.
	limitGrace = time.Second

	settingsAge = time.Second
)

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

func (d *database[S]) entry(o storage.TxOptions, lock pgtype.Int8) entry {
	known := d.settings.Load()
	ours := min((o.Timeout + limitGrace).Milliseconds(), math.MaxInt32)
	tighter := func(theirs int64) string {
		if theirs == 0 {
			theirs = ours
		}
		return strconv.FormatInt(min(ours, theirs), 10)
	}
	return entry{
		db.EnterParams{LockID: lock, IdleLimit: tighter(known.IdleLimit), StatementLimit: tighter(known.StatementLimit)},
		time.Since(known.read) > settingsAge,
	}
}

// enter is part of a script, and comes right after BEGIN.
func (d *database[S]) enter(ctx context.Context, q *db.Queries, e entry) db.EnterRow {
	if e.learns {
		if row, err := q.Settings(ctx); err == nil {
			d.settings.Store(&settings{row, time.Now()})
		}
	}
	row, _ := q.Enter(ctx, e.EnterParams)
	return row
}
