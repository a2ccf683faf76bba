package idemtest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/idemtest"
	"github.com/idemgen/idemgen/runtime/memstore"
)

type start = func(idempotent.Store) (idemtest.Service, error)

// inBubble runs idemtest on a clock that moves only when all wait for it. A goroutine that is left behind fails the test.
func inBubble(t *testing.T, build func(*world) start) (r *report, waited time.Duration) {
	synctest.Test(t, func(bubble *testing.T) {
		w, begun := newWorld(bubble, nil), time.Now()
		r = &report{TB: t}
		idemtest.Run(r, memstore.New(), build(w), w.effects)
		waited = time.Since(begun)
		time.Sleep(time.Hour)
	})
	return r, waited
}

func rerun[T any](fn func(context.Context) (T, error), opts ...idempotent.Option) start {
	return leased[idempotent.Store](gen.Operation[gen.NoRequest, T]{Rerun: true}, fn, opts...)
}

// around puts code outside the protected call.
func around(inner start, outer func(idemtest.Send, string) (any, error)) start {
	return func(store idempotent.Store) (idemtest.Service, error) {
		s, err := inner(store)
		return idemtest.Service{Shutdown: s.Shutdown, Send: func(key string) (any, error) { return outer(s.Send, key) }}, err
	}
}

func TestNothingWaitsForALeaseOrABackOff(t *testing.T) {
	for name, o := range again {
		r, waited := inBubble(t, func(w *world) start { return leased[idempotent.Store](o, w.charge) })
		if r.wantFailure(); waited > 0 {
			t.Errorf("%s: waited for %v", name, waited)
		}
	}
}

func TestSafeHandlersPass(t *testing.T) {
	for name, build := range map[string]func(*world) start{
		"IDs, slow clocks and maps by ID in the answer": func(w *world) start {
			var calls atomic.Int64
			return rerun(func(ctx context.Context) (map[string]any, error) {
				id, err := w.charge(ctx)
				n := calls.Add(1) - 1
				return map[string]any{"id": id, "index": n, "second": 100 + n/3, "first": n == 0, "by_id": map[string]int{id: 1}}, err
			})
		},
		"a final error": func(w *world) start {
			return rerun(func(ctx context.Context) (string, error) {
				id, _ := w.charge(ctx)
				return "", &idempotent.Problem{Status: 402, Detail: "declined: " + id}
			})
		},
		"sealed steps that run at once": func(w *world) start {
			return rerun(func(ctx context.Context) (string, error) {
				var wg sync.WaitGroup
				errs := make([]error, 2)
				for i, name := range []string{"charges", "labels"} {
					wg.Go(func() {
						_, errs[i] = idempotent.Step(ctx, name, func(ctx context.Context) (string, error) {
							return w.call(name, idempotent.DownstreamKey(ctx, name)), nil
						})
					})
				}
				wg.Wait()
				return "done", errors.Join(errs...)
			}, idempotent.WithSealing(make([]byte, 32)))
		},
		"a nested call": func(w *world) start {
			return func(store idempotent.Store) (idemtest.Service, error) {
				inner, _ := rerun(w.charge)(store)
				outer, err := rerun(func(ctx context.Context) (string, error) {
					_, err := inner.Send(idempotent.DownstreamKey(ctx, "inner"))
					return "done", err
				})(store)
				return idemtest.Service{Send: outer.Send, Shutdown: func(ctx context.Context) error {
					return errors.Join(outer.Shutdown(ctx), inner.Shutdown(ctx))
				}}, err
			}
		},
		"a reconciler that cannot tell": func(w *world) start {
			return leased[idempotent.Store](op{Reconcile: func(context.Context, gen.NoRequest) (string, idempotent.Verdict, error) {
				return "", idempotent.StillUnknown, nil
			}}, w.charge)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, _ := inBubble(t, build)
			r.wantFailure()
		})
	}
}

func TestWhatProvesNothingOrIsUnsafeFails(t *testing.T) {
	for says, build := range map[string]func(*world) start{
		"does not reach the store": func(w *world) start {
			return func(idempotent.Store) (idemtest.Service, error) { return rerun(w.charge)(memstore.New()) }
		},
		"has no effect": func(*world) start {
			return rerun(func(context.Context) (string, error) { return "done", nil })
		},
		"no stock": func(*world) start {
			return rerun(func(context.Context) (string, error) { return "", errors.New("no stock") })
		},
		"no database": func(*world) start {
			return func(idempotent.Store) (idemtest.Service, error) { return idemtest.Service{}, errors.New("no database") }
		},
		"has other effects than the first": func(w *world) start {
			return rerun(func(context.Context) (string, error) { return w.call("charges", "one key for all"), nil })
		},
		"a retry that has effects": func(w *world) start {
			return around(rerun(w.charge), func(send idemtest.Send, key string) (any, error) {
				w.call("mails", "")
				return send(key)
			})
		},
		"gives one key two answers": func(w *world) start {
			return around(rerun(w.charge), func(send idemtest.Send, key string) (any, error) {
				_, err := send(key)
				return rand.Text(), err
			})
		},
		"copies of the request at once repeats or adds": func(w *world) start {
			return around(rerun(func(ctx context.Context) (string, error) {
				time.Sleep(time.Second)
				return w.charge(ctx)
			}), func(send idemtest.Send, key string) (any, error) {
				answer, err := send(key)
				if errors.Is(err, idempotent.ErrInProgress) {
					return send(rand.Text())
				}
				return answer, err
			})
		},
		"WithWorkers(0)": func(w *world) start {
			return leased[idempotent.Store](op{Resume: true}, w.charge, idempotent.WithWorkers(0))
		},
		"no such tenant": func(w *world) start {
			return leased[idempotent.Store](op{Resume: true}, w.charge, idempotent.WithResumeContext(func(context.Context, idempotent.Access) (context.Context, error) {
				return nil, errors.New("no such tenant")
			}))
		},
	} {
		t.Run(says, func(t *testing.T) {
			r, _ := inBubble(t, build)
			r.wantFailure(says)
		})
	}
}
