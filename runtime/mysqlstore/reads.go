package mysqlstore

import (
	"context"

	"github.com/idemgen/idemgen/runtime/mysqlstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// records is the store's side of its [group.Front].
type records struct{ *Store }

// Peek implements [storage.PeekStore].
func (s *Store) Peek(ctx context.Context, id storage.ID) (storage.View, error) {
	view, err := s.front.Read(ctx, id)
	return view, explain(err)
}

func (s records) Read(ctx context.Context, ids []storage.ID) (map[storage.ID]storage.View, error) {
	found := make(map[storage.ID]storage.View, len(ids))
	if err := s.use(ctx, 0, func(c *session) error { return c.find(ctx, ids, found) }); err != nil {
		return nil, err
	}
	return found, nil
}

func (c *session) find(ctx context.Context, ids []storage.ID, found map[storage.ID]storage.View) error {
	st, separator := newStatement(len(ids)).add("SELECT scope,`key`,state,operation,label,status,request_hash,body,detail,revision,owner,"+
		"created_at,updated_at,expires_at,CAST("+now+" AS SIGNED) FROM "+table), " WHERE "
	for _, id := range ids {
		st.add(separator).add("scope=? AND `key`=?", id.Scope, id.Key)
		separator = " OR "
	}
	rows, err := c.literals().QueryContext(ctx, st.String(), st.args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }() // Err has its error
	for rows.Next() {
		var r db.IdempotencyRecord
		var at int64
		if err := rows.Scan(&r.Scope, &r.Key, &r.State, &r.Operation, &r.Label, &r.Status, &r.RequestHash, &r.Body, &r.Detail, &r.Revision, &r.Owner,
			&r.CreatedAt, &r.UpdatedAt, &r.ExpiresAt, &at); err != nil {
			return err
		}
		found[storage.ID{Scope: r.Scope, Key: r.Key}] = viewOf(r, at)
	}
	return rows.Err()
}
