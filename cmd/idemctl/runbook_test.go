package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"log/slog"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

type checkout struct {
	Items []map[string]any `json:"items"`
	Card  string           `json:"card"`
}

// dieAtTheProvider ends a checkout after its first step, and returns the key that the provider got.
func dieAtTheProvider(sh *shell, secrets []string, opts ...idempotent.Option) (providerKey string) {
	store := sh.store()
	w := gen.NewWrapper(store, append(opts, idempotent.WithWorkers(0), idempotent.WithLogger(slog.New(slog.DiscardHandler)))...)
	op := gen.Operation[checkout, string]{Name: "checkout", Background: background.New, Resume: true, Secrets: secrets, Timeout: time.Minute}
	m := gen.Leased(w, op, func(ctx context.Context, _ checkout) (string, error) {
		if _, err := idempotent.Step(ctx, "reserve", func(context.Context) (string, error) { return "shelf-4", nil }); err != nil {
			return "", err
		}
		providerKey = idempotent.DownstreamKey(ctx, "charge")
		runtime.Goexit()
		return "", nil
	})
	sh.check(w.Start())
	var wg sync.WaitGroup
	wg.Go(func() {
		_, _ = m.Call(sh.Context(), "k", checkout{[]map[string]any{{"sku": "lamp", "count": 2}}, "4242"})
	})
	wg.Wait()
	sh.check(w.Shutdown(sh.Context()))
	id := idempotent.ID{Scope: "*", Key: "k"}
	view, err := store.Get(sh.Context(), id)
	sh.check(err)
	_, err = store.Renew(sh.Context(), id, view.Record.Owner, -time.Second)
	sh.check(err)
	return providerKey
}

func TestOperatorFindsWhatToUndoBeforeAndAfterSettling(t *testing.T) {
	key := bytes.Repeat([]byte{1}, 32)
	for variable, opts := range map[string][]idempotent.Option{
		"": nil, sealingVariable: {idempotent.WithSealing(key)}, hashSecretsVariable: {idempotent.WithHashSecret(key)},
	} {
		for _, url := range []string{"", testserver.Postgres(t), "redis://" + testserver.StartRedis(t).Addr} {
			sh := sqliteShell(t)
			if url != "" {
				sh = newShell(t, target{url: url})
				sh.ok("migrate")
			}
			providerKey := dieAtTheProvider(sh, map[string][]string{sealingVariable: {"Card"}}[variable], opts...)
			show := []string{"show", "*", "k", "--content", "--downstream", "charge"}
			if variable != "" {
				sh.ok(show...).says("no downstream keys", variable).omits(providerKey)
			}
			sh.env[variable] = base64.StdEncoding.EncodeToString(key)
			sh.ok("list", "--state", "resuming").says("checkout")
			sh.ok("show", "*", "k").says("finished step reserve").omits("lamp", "shelf-4")
			wants := []string{`"items":[{"count":2,"sku":"lamp"}]`, "shelf-4", `downstream key "charge" ` + providerKey}
			sh.ok(show...).says(wants...)
			sh.ok(settleArgs("*", "k", "--as", "failed", "--status", "409", "--yes")...)
			sh.ok(show...).says(append(wants, "state failed")...)
		}
	}
}
