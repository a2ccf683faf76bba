package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestOperatorCanWorkOnARedisThatAServiceWouldRefuse(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{{"--appendfsync", "everysec"}, {"--rename-command", "CONFIG", ""}} {
		workAnIncident(newShell(t, target{url: "redis://" + testserver.StartRedis(t, args...).Addr}))
	}
}

func TestCauseThatTheKeysCannotOpenIsNotSimplyMissing(t *testing.T) {
	t.Parallel()
	sh := sqliteShell(t)
	sh.service(idempotent.WithSealing(make([]byte, 32))).want("k", inv7, unknown)
	sh.env[sealingVariable] = strings.Repeat("ab", 32)
	sh.ok("list", "--cause", idempotent.KeyDigest("the line went dead")).says("No record matches", sealingVariable)
}

// A failsAfterWrite is a store that cannot be read once it has been written to.
type failsAfterWrite struct {
	admin.Store
	written bool
}

func (s *failsAfterWrite) Swap(ctx context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	s.written = true
	return s.Store.Swap(ctx, w)
}

func (s *failsAfterWrite) Get(ctx context.Context, id idempotent.ID) (idempotent.View, error) {
	if s.written {
		return idempotent.View{}, errors.New("the store is down")
	}
	return s.Store.Get(ctx, id)
}

func TestSettleSaysWhenItShowsARecordAsItWasBefore(t *testing.T) {
	t.Parallel()
	sh := sqliteShell(t)
	sh.service().want("k", inv7, unknown)
	store := &failsAfterWrite{Store: sh.store()}
	r, err := admin.Show(t.Context(), store, idempotent.ID{Scope: "acme", Key: "k"})
	sh.check(err)
	p, err := (&verdict{as: "release", reason: "ticket 81"}).plan(nil)
	sh.check(err)
	var out, log strings.Builder
	sh.check((&app{out: &out, log: &log}).carryOut(t.Context(), store, []admin.Entry{r.Entry}, p, caution{yes: true}))
	result{t, out.String(), log.String()}.says("Settled 1 of 1", "as they were before", "the store is down")
}
