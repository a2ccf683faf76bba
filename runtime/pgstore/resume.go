package pgstore

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"

	"github.com/jackc/puddle/v2"

	"github.com/idemgen/idemgen/runtime/pgstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Due implements [storage.ResumeStore]. A [ByScope] store covers the pools that
// have been picked, and returns the records of those that answer.
func (r *records) Due(ctx context.Context, dq storage.DueQuery) (due []storage.Due, faults error) {
	for _, d := range r.shuffled() {
		if len(due) >= dq.Limit {
			break
		}
		var list string
		var found []storage.Due
		err := d.ask(ctx, func(q *db.Queries) {
			list, _ = q.Due(ctx, db.DueParams{Operations: jsonArray(dq.Operations), Batch: int32(min(dq.Limit-len(due), math.MaxInt32)), Reserve: dq.Reserve.Microseconds()})
		})
		if err == nil {
			err = json.Unmarshal([]byte(list), &found)
		}
		if r.only != nil || !errors.Is(err, puddle.ErrClosedPool) {
			due, faults = append(due, found...), errors.Join(faults, err)
		}
	}
	return due, explain(faults)
}

// Queued implements [storage.ResumeStore]. A [ByScope] store leaves out a pool that
// fails, so that one tenant's outage does not refuse the requests of the others.
func (r *records) Queued(ctx context.Context, operations []string, limit int) (total int, _ error) {
	for _, d := range r.shuffled() {
		var n int64
		err := d.ask(ctx, func(q *db.Queries) {
			n, _ = q.Queued(ctx, db.QueuedParams{Operations: jsonArray(operations), Most: int64(limit - total)})
		})
		if err != nil && r.only != nil {
			return 0, explain(err)
		}
		total += int(n)
	}
	return total, nil
}

// shuffled returns the databases in a new order, so that none is always served last.
func (r *records) shuffled() (all []*database) {
	for _, value := range r.databases.Range {
		d, _ := value.(*database)
		all = append(all, d)
	}
	rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	return all
}

// ask plays a script of one statement on a connection of its own.
func (d *database) ask(ctx context.Context, script func(*db.Queries)) error {
	s, err := d.open(ctx, 0)
	if err != nil {
		return err
	}
	defer s.release()
	return d.single(ctx, s, script)
}

func jsonArray(names []string) string {
	text, _ := json.Marshal(names) // strings cannot fail
	return string(text)
}
