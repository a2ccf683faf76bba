package gen_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

var oldKey, newKey = bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)

// A fleet is instances with different options on one store. Its method has a
// step and a header, and fails once for an order with no amount.
type fleet struct {
	t           *testing.T
	store       idempotent.Store
	runs, steps int
	downstream  map[string]bool
}

func newFleet(t *testing.T) *fleet {
	return &fleet{t: t, store: memstore.New(), downstream: map[string]bool{}}
}

func (f *fleet) instance(opts ...idempotent.Option) *gen.Method[order, order] {
	w := gen.NewWrapper(f.store, append(opts, idempotent.WithLogger(slog.New(slog.DiscardHandler)))...)
	return gen.Leased(w, orderOp{Rerun: true}, func(ctx context.Context, o order) (order, error) {
		f.runs++
		f.downstream[idempotent.DownstreamKey(ctx, "charge")] = true
		idempotent.ResponseHeader(ctx).Set("Location", "/private")
		note, err := idempotent.Step(ctx, "charge", func(context.Context) (string, error) { f.steps++; return "private", nil })
		if o.Amount == 0 && f.runs == 1 {
			return o, errors.New("crash")
		}
		return order{o.Amount, note}, err
	})
}

func (f *fleet) want(key string, amount int64, want error, opts ...idempotent.Option) {
	f.t.Helper()
	res, err := f.instance(opts...).Call(f.t.Context(), key, order{Amount: amount})
	if !errors.Is(err, want) || err == nil && res.Value != (order{amount, "private"}) {
		f.t.Fatalf("got %+v, %v; want error %v", res, err, want)
	}
}

func global(key string) idempotent.ID { return idempotent.ID{Scope: "*", Key: key} }

func (f *fleet) record(key string) idempotent.Record {
	view, _ := f.store.Get(f.t.Context(), global(key))
	return *view.Record
}

func (f *fleet) wantSealed(key string) {
	f.t.Helper()
	if r := f.record(key); strings.Contains(string(r.Body)+string(r.Detail), "private") {
		f.t.Fatalf("stored in clear: %s %s", r.Body, r.Detail)
	}
}

func (f *fleet) crash(opts ...idempotent.Option) {
	f.t.Helper()
	if _, err := f.instance(opts...).Call(f.t.Context(), "k", order{}); err == nil {
		f.t.Fatal("the first run succeeded")
	}
}

func TestSealedRecordsOpenOnlyWithTheirKey(t *testing.T) {
	f, rotated := newFleet(t), idempotent.WithSealing(newKey, oldKey)
	f.crash(idempotent.WithSealing(oldKey))
	f.wantSealed("k")
	f.want("k", 0, idempotent.ErrUnavailable)
	f.want("k", 0, idempotent.ErrUnavailable, idempotent.WithSealing(newKey))
	f.want("k", 0, nil, rotated)
	f.wantSealed("k")
	f.want("k", 0, idempotent.ErrUnavailable, idempotent.WithSealing(oldKey))
	if w := post(f.instance(idempotent.WithSealing(newKey)).Handler(), "/", "", keyHeader, "k"); w.Header().Get("Location") != "/private" {
		t.Fatalf("got %d %v", w.Code, w.Header())
	}
	if f.runs != 2 || f.steps != 1 {
		t.Fatalf("%d runs, %d steps", f.runs, f.steps)
	}
	f.want("clear", 1, nil)
	f.want("clear", 1, nil, rotated)
}

func TestSealedBodyCannotBeMoved(t *testing.T) {
	f, sealing := newFleet(t), idempotent.WithSealing(newKey)
	f.want("a", 1, nil, sealing)
	if _, ok, _ := f.store.Swap(t.Context(), idempotent.Write{ID: global("b"), Record: f.record("a"), TTL: time.Hour}); !ok {
		t.Fatal("the copy was refused")
	}
	if f.want("b", 1, idempotent.ErrUnavailable, sealing); f.runs != 1 {
		t.Fatalf("%d runs", f.runs)
	}
}

func TestSettlingASealedRecord(t *testing.T) {
	sealing := idempotent.WithSealing(newKey)
	done := idempotent.Settlement[order]{State: idempotent.StateCompleted, Value: order{Note: "private"}, Reason: "checked"}
	f := newFleet(t)
	f.crash(sealing)
	if err := idempotent.Settle(t.Context(), f.store, global("k"), done); err == nil || !strings.Contains(err.Error(), "sealed") {
		t.Fatalf("with no key: %v", err)
	}
	if err := idempotent.Settle(t.Context(), f.store, global("k"), done, sealing); err != nil {
		t.Fatal(err)
	}
	f.wantSealed("k")
	f.want("k", 0, nil, sealing)

	// Releasing stores no answer, so it needs no key, and keeps the sealed steps.
	f = newFleet(t)
	f.crash(sealing)
	if err := idempotent.Settle(t.Context(), f.store, global("k"), idempotent.Settlement[order]{State: idempotent.StateRetryable, Reason: "checked"}); err != nil {
		t.Fatal(err)
	}
	if f.want("k", 0, nil, sealing); f.steps != 1 {
		t.Fatalf("the step ran %d times", f.steps)
	}
}

func TestHashSecretsRotate(t *testing.T) {
	f, rotated := newFleet(t), idempotent.WithHashSecret(newKey, oldKey)
	f.crash()
	plain := f.record("k").Hash
	f.want("k", 0, nil, idempotent.WithHashSecret(oldKey))
	if bytes.Contains(f.record("k").Hash, plain[1:]) || len(f.downstream) != 1 {
		t.Fatalf("hash %x, downstream keys %v", f.record("k").Hash, f.downstream)
	}
	f.want("k", 0, nil, rotated)
	f.want("k", 1, idempotent.ErrKeyReused, rotated)
	f.want("k", 0, idempotent.ErrUnavailable, idempotent.WithHashSecret(newKey))
	f.want("k", 0, idempotent.ErrUnavailable)
	if f.runs != 2 {
		t.Fatalf("%d runs", f.runs)
	}
}

func TestRecordOfANewerReleaseIsNeitherRunNorCalledAMismatch(t *testing.T) {
	for name, change := range map[string]func(*idempotent.Record){
		"hash":   func(r *idempotent.Record) { r.Hash = append([]byte{9}, r.Hash[1:]...) },
		"format": func(r *idempotent.Record) { r.Detail = []byte(`{"v":9}`) },
		"state":  func(r *idempotent.Record) { r.State = "paused" },
	} {
		f := newFleet(t)
		f.crash()
		r := f.record("k")
		change(&r)
		_, _, _ = f.store.Swap(t.Context(), idempotent.Write{ID: global("k"), Expect: r.Revision, Record: r})
		if _, err := f.instance().Call(t.Context(), "k", order{}); !errors.Is(err, idempotent.ErrUnavailable) || !strings.Contains(err.Error(), "upgrade") || f.runs != 1 {
			t.Errorf("a newer %s: %d runs, %v", name, f.runs, err)
		}
		if name != "hash" && idempotent.Settle(t.Context(), f.store, global("k"), idempotent.Settlement[order]{State: idempotent.StateRetryable, Reason: "checked"}) == nil {
			t.Errorf("a record with a newer %s was settled", name)
		}
	}
}

func TestShortSecretsFailConstruction(t *testing.T) {
	err := gen.NewWrapper(memstore.New(), idempotent.WithSealing(newKey, []byte("hunter2")), idempotent.WithHashSecret(nil)).Start()
	if err == nil || strings.Count(err.Error(), "bytes, and needs") != 2 || strings.Contains(err.Error(), "hunter2") {
		t.Fatal(err)
	}
}
