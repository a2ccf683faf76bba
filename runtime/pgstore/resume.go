package pgstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Due implements [storage.ResumeStore]. A [ByScope] store covers the pools that
// it knows, and returns the records of those that answer.
func (r *records) Due(ctx context.Context, dq storage.DueQuery) (due []storage.Due, err error) {
	err = r.each(func(d *database) error {
		if dq.Limit <= 0 {
			return nil
		}
		found, err := d.Due(ctx, dq)
		due, dq.Limit = append(due, found...), dq.Limit-len(found)
		return err
	})
	return due, err
}

func (d *database) Due(ctx context.Context, dq storage.DueQuery) (due []storage.Due, _ error) {
	var list string
	err := d.ask(ctx, func(q *db.Queries) {
		list, _ = q.Due(ctx, db.DueParams{Operations: jsonArray(dq.Operations), Batch: int32(min(dq.Limit, math.MaxInt32)), Reserve: dq.Reserve.Microseconds()})
	})
	if err == nil {
		err = json.Unmarshal([]byte(list), &due)
	}
	return due, explain(err)
}

// Queued implements [storage.ResumeStore]. A [ByScope] store leaves out a pool that fails.
func (r *records) Queued(ctx context.Context, operations []string, limit int) (total int, _ error) {
	for _, d := range r.shuffled() {
		n, err := d.Queued(ctx, operations, limit-total)
		if total += n; err != nil && r.only != nil {
			return 0, err
		}
	}
	return total, nil
}

func (d *database) Queued(ctx context.Context, operations []string, limit int) (int, error) {
	var n int64
	err := d.ask(ctx, func(q *db.Queries) {
		n, _ = q.Queued(ctx, db.QueuedParams{Operations: jsonArray(operations), Most: int64(limit)})
	})
	return int(n), explain(err)
}

// Waiting implements [storage.FairStore]. Those of a [ByScope] store are read from each of its Databases.
func (r *records) Waiting(ctx context.Context, operations []string, limit int) ([]storage.Waiting, error) {
	if r.only == nil {
		return nil, explain(errByScope)
	}
	return r.only.Waiting(ctx, operations, limit)
}

func (d *database) Waiting(ctx context.Context, operations []string, limit int) (all []storage.Waiting, _ error) {
	var list string
	err := d.ask(ctx, func(q *db.Queries) {
		list, _ = q.Waiting(ctx, db.WaitingParams{Operations: jsonArray(operations), Most: int64(limit)})
	})
	for line := range strings.SplitSeq(list, "\n") {
		if f := strings.SplitN(line, "|", 5); len(f) == 5 { // only a key can have the separator
			all = append(all, storage.Waiting{ID: storage.ID{Scope: f[3], Key: f[4]}, Queued: f[0] == string(storage.StateQueued), DueIn: microseconds(f[1]), Pause: microseconds(f[2])})
		}
	}
	return all, explain(err)
}

func microseconds(number string) time.Duration {
	n, _ := strconv.ParseInt(number, 10, 64) // the query wrote it
	return time.Duration(n) * time.Microsecond
}

// Conflicts implements [storage.SnapshotStore].
func (r *records) Conflicts(ctx context.Context, scope string, level sql.IsolationLevel) bool {
	if d, err := r.pick(ctx, scope); err == nil && level == sql.LevelDefault && d.settings.Load() != nil {
		level = levelOf(d.settings.Load().Isolation)
	}
	return level > sql.LevelReadCommitted
}

func jsonArray(names []string) string {
	text, _ := json.Marshal(names) // strings cannot fail
	return string(text)
}
