package main

import (
	"path/filepath"
	"strings"
	"testing"
)

// This is no scenario, because its answer depends on the whole module.
func TestContextValueIsTheTransactionOnlyWithWithTxContext(t *testing.T) {
	dir := newModule(t, t.TempDir())
	write(t, filepath.Join(dir, "p.go"), `package p

import (
	"context"
	"database/sql"
)

type Key struct{}

type Service struct{ db *sql.DB }

//idempotent:scope=global tx=sql
func (s Service) Pay(ctx context.Context) (err error) {
	if tx := ctx.Value(Key{}); tx != nil {
		_, err = tx.(*sql.Tx).Exec("DELETE FROM t")
		return err
	}
	_, err = s.db.Exec("DELETE FROM t")
	return err
}
`)
	if out, code := idemgen(t, dir); code != exitFailed || !strings.Contains(out, "p.go:18:11: Pay may write through s.db") {
		t.Errorf("exit %d\n%s", code, out)
	}

	write(t, filepath.Join(dir, "app", "app.go"), `package app

import (
	"context"
	"database/sql"

	p "example.com/shop"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

var Option = idempotent.WithTxContext(func(ctx context.Context, tx *sql.Tx) (context.Context, error) {
	return context.WithValue(ctx, p.Key{}, tx), nil
})
`)
	generate(t, dir)
}
