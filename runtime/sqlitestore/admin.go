package sqlitestore

import (
	"context"
	"database/sql"
	"iter"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/internal/paging"
	"github.com/idemgen/idemgen/runtime/sqlitestore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Scan implements [admin.Store]. It does not wait for the writer.
func (s *Store) Scan(ctx context.Context, q admin.Query) iter.Seq2[admin.Entry, error] {
	return paging.Entries(q.After, func(after storage.ID) ([]admin.Entry, error) {
		if q.Unresolved {
			return entriesOf(db.New(s.reader).PageUnresolved(ctx, db.PageUnresolvedParams{Scope: after.Scope, Key: after.Key, Size: paging.Size}))
		}
		return entriesOf(db.New(s.reader).Page(ctx, db.PageParams{Scope: after.Scope, Key: after.Key, Size: paging.Size}))
	})
}

func entriesOf[Row db.PageRow | db.PageUnresolvedRow](rows []Row, err error) ([]admin.Entry, error) {
	entries := make([]admin.Entry, len(rows))
	for i, row := range rows {
		r := db.PageRow(row)
		entries[i] = admin.NewEntry(storage.ID{Scope: r.Scope, Key: r.Key}, viewOf(db.IdempotencyRecord{
			State: r.State, Operation: r.Operation, Revision: r.Revision, Label: r.Label, Status: r.Status,
			CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, ExpiresAt: r.ExpiresAt, RequestHash: r.RequestHash, Detail: r.Detail,
		}))
	}
	return entries, explain(err)
}

// Delete implements [admin.Store].
func (s *Store) Delete(ctx context.Context, entries []admin.Entry) (int, error) {
	var deleted int64
	err := s.write(ctx, func(tx *sql.Tx) (err error) {
		for i := 0; i < len(entries) && err == nil; i++ {
			var n int64
			n, err = db.New(tx).Erase(ctx, db.EraseParams{Scope: entries[i].Scope, Key: entries[i].Key, Revision: entries[i].Revision})
			deleted += n
		}
		return err
	})
	if err != nil {
		return 0, explain(err)
	}
	return int(deleted), nil
}
