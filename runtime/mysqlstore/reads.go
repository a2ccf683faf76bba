package mysqlstore

import (
	"bytes"
	"context"

	"github.com/idemgen/idemgen/runtime/mysqlstore/internal/db"
	"github.com/idemgen/idemgen/runtime/storage"
)

// A read is one caller's part of a query.
type read struct {
	id   storage.ID
	view storage.View
	err  error
}

// Peek implements [storage.PeekStore].
func (s *Store) Peek(ctx context.Context, id storage.ID) (view storage.View, err error) {
	if s.recent.Likely(id) {
		view, err = s.read(ctx, id)
	}
	if !view.Vacant() {
		s.recent.Guess(id).Learn(true)
	}
	return view, explain(err)
}

// read is get without a look at the lock, together with other callers' reads if there are many.
func (s *Store) read(ctx context.Context, id storage.ID) (storage.View, error) {
	r := &read{id: id}
	if err := s.reads.Do(ctx, r, func() { s.readAll(ctx, []*read{r}) }); err != nil {
		return storage.View{}, err
	}
	return r.view, r.err
}

func (s *Store) readAll(ctx context.Context, reads []*read) {
	found := make(map[storage.ID]storage.View, len(reads))
	err := s.use(ctx, 0, func(c *session) error { return c.find(ctx, reads, found) })
	for _, r := range reads {
		view := found[r.id]
		if r.err = err; err == nil && view.Record != nil {
			own := *view.Record // two callers may have asked for one key
			own.Hash, own.Body, own.Detail = bytes.Clone(own.Hash), bytes.Clone(own.Body), bytes.Clone(own.Detail)
			r.view = storage.View{Record: &own, Now: view.Now}
		}
	}
}

func (c *session) find(ctx context.Context, reads []*read, found map[storage.ID]storage.View) error {
	st, separator := newStatement(len(reads)).add("SELECT scope,`key`,state,operation,label,status,request_hash,body,detail,revision,owner,"+
		"created_at,updated_at,expires_at,CAST("+now+" AS SIGNED) FROM "+table), " WHERE "
	for _, r := range reads {
		st.add(separator).add("scope=? AND `key`=?", r.id.Scope, r.id.Key)
		separator = " OR "
	}
	rows, err := c.on(c.conn).QueryContext(ctx, st.String(), st.args...)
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
