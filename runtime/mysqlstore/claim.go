package mysqlstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"

	"github.com/idemgen/idemgen/internal/sqltext"
	"github.com/idemgen/idemgen/runtime/internal/guard"
	"github.com/idemgen/idemgen/runtime/storage"
)

// Begin implements [storage.TxStore].
func (s *Store) Begin(ctx context.Context, _ string, o storage.TxOptions) (storage.Tx[*sql.Tx], error) {
	t, err := s.newTx(ctx, o)
	if err == nil {
		err = t.open(ctx)
	}
	if err != nil {
		return nil, explain(err)
	}
	// No claim starts this one, and [tx.Before] makes any that has not started read-only.
	if _, err := t.tx.ExecContext(ctx, "START TRANSACTION"); err != nil {
		t.close()
		return nil, explain(err)
	}
	return t.start(ctx)
}

// Claim implements [storage.TxStore].
func (s *Store) Claim(ctx context.Context, claim storage.Write, o storage.TxOptions) (storage.Tx[*sql.Tx], storage.View, error) {
	tx, views, err := s.ClaimAll(ctx, []storage.Write{claim}, o)
	return tx, views[0], err
}

// ClaimAll implements [storage.BatchStore].
func (s *Store) ClaimAll(ctx context.Context, claims []storage.Write, o storage.TxOptions) (storage.BatchTx[*sql.Tx], []storage.View, error) {
	views := make([]storage.View, len(claims))
	t, err := s.newTx(ctx, o)
	if err != nil || len(claims) > 1 && t.level > sql.LevelReadCommitted {
		return nil, views, explain(err)
	}
	if len(claims) > 1 || claims[0].Expect != 0 { // a refused claim costs more than a read
		err = s.reread(ctx, claims, views)
	}
	for err == nil && slices.ContainsFunc(views, storage.View.Free) {
		var claimed bool
		if claimed, err = t.claimAll(ctx, claims, views); claimed {
			tx, err := t.start(ctx)
			return tx, views, err
		} else if err == nil {
			err = s.reread(ctx, claims, views)
		}
	}
	return nil, views, explain(err)
}

// reread renews the vacant views. A refused key whose record has not changed is a
// rival's, and stays locked.
func (s *Store) reread(ctx context.Context, claims []storage.Write, views []storage.View) error {
	ids := make([]storage.ID, len(claims))
	for i, claim := range claims {
		ids[i] = claim.ID
	}
	found, err := records{s}.Read(ctx, ids)
	for i, old := range views {
		if view := found[ids[i]]; err == nil && old.Vacant() {
			view.Locked = old.Locked && view.Revision() == old.Revision()
			views[i] = view
		}
	}
	return err
}

func (s *Store) newTx(ctx context.Context, o storage.TxOptions) (*tx, error) {
	server, err := s.checked(ctx)
	if err != nil {
		return nil, err
	}
	return &tx{store: s, options: o, level: cmp.Or(o.Isolation, server.level), prepared: s.prepare(ctx, server)}, nil
}

// open starts the transaction: with autocommit off, its first statement does.
func (t *tx) open(ctx context.Context) (err error) {
	if t.session, err = t.store.open(ctx, transactionMode(t.level, t.options.Timeout+guard.Grace), 0); err == nil {
		t.unsound = true
	}
	return err
}

// claimAll writes the claims whose views are free. It marks the views of those that are
// refused as locked, and unless there are none, it ends the transaction.
func (t *tx) claimAll(ctx context.Context, claims []storage.Write, views []storage.View) (claimed bool, err error) {
	if err := t.open(ctx); err != nil {
		return false, err
	}
	t.held, claimed = nil, true
	for i := 0; i < len(claims) && err == nil; i++ {
		if claim := claims[i]; views[i].Free() {
			claim.Expect = views[i].Revision()
			err = t.claimOne(ctx, claim)
			t.held, views[i].Locked, claimed = append(t.held, claim), err != nil, claimed && err == nil
			if errors.Is(err, guard.ErrChanged) {
				err = nil
			}
		}
	}
	if claimed {
		return true, nil
	} else if number(err) == deadlock { // with a rival
		err = nil
	}
	defer t.close()
	return false, cmp.Or(err, t.finishWith(ctx, "ROLLBACK"))
}

// claimOne returns [guard.ErrChanged] if a rival has the key, or has changed it.
func (t *tx) claimOne(ctx context.Context, w storage.Write) error {
	if err := checkLengths(w); err != nil {
		return err
	}
	name := t.lockName(w.ID)
	if t.locks = append(t.locks, name); w.Expect == 0 {
		return t.changeOne(ctx, w, t.claim(w), t.prepared.claim)
	}
	// An UPDATE waits for its row before it tests anything.
	if taken, err := t.queries().TryLock(ctx, name); !taken {
		return cmp.Or(err, guard.ErrChanged)
	}
	return t.change(ctx, update([]storage.Write{w}, ""), 1)
}

func (t *tx) start(ctx context.Context) (storage.BatchTx[*sql.Tx], error) {
	return t.store.pool.Start(ctx, &t.call, t.tx, guard.Config{
		Dialect: t, Explain: explain, Pool: t.store.pool.Pool, Syntax: sqltext.MySQL, Options: t.options, Held: t.held, Level: t.level, PoolLevel: t.server.level,
	})
}
