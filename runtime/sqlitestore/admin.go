package sqlitestore

import (
	"context"
	"database/sql"
	"iter"

	"github.com/idemgen/idemgen/runtime/sqlitestore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Scan implements admin.Store. It does not wait for the writer.
func (s *Store) Scan(ctx context.Context, q storage.Query) iter.Seq2[storage.Item, error] {
	return storage.Pages(q.After, func(after storage.ID) ([]storage.Item, error) {
		if q.Unresolved {
			return itemsOf(db.New(s.reader).PageUnresolved(ctx, db.PageUnresolvedParams{Scope: after.Scope, Key: after.Key, Size: storage.PageSize}))
		}
		return itemsOf(db.New(s.reader).Page(ctx, db.PageParams{Scope: after.Scope, Key: after.Key, Size: storage.PageSize}))
	})
}

func itemsOf[Row db.PageRow | db.PageUnresolvedRow](rows []Row, err error) ([]storage.Item, error) {
	items := make([]storage.Item, len(rows))
	for i, row := range rows {
		r := db.PageRow(row)
		items[i] = storage.Item{ID: storage.ID{Scope: r.Scope, Key: r.Key}, View: viewOf(db.IdempotencyRecord{
			State: r.State, Operation: r.Operation, Revision: r.Revision, Label: r.Label, Status: r.Status,
			CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt, ExpiresAt: r.ExpiresAt, RequestHash: r.RequestHash, Detail: r.Detail,
		})}
	}
	return items, explain(err)
}

// Delete implements admin.Store.
func (s *Store) Delete(ctx context.Context, items []storage.Item) (int, error) {
	var deleted int64
	err := s.write(ctx, func(tx *sql.Tx) (err error) {
		for i := 0; i < len(items) && err == nil; i++ {
			var n int64
			n, err = db.New(tx).Erase(ctx, db.EraseParams{Scope: items[i].ID.Scope, Key: items[i].ID.Key, Revision: items[i].View.Revision()})
			deleted += n
		}
		return err
	})
	if err != nil {
		return 0, explain(err)
	}
	return int(deleted), nil
}
