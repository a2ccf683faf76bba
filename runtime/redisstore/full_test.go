package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func TestFullServerFinishesItsBacklogAndAcceptsNothingNew(t *testing.T) {
	t.Parallel()
	for _, addrs := range [][]string{{testserver.StartRedis(t).Addr}, testserver.StartRedisCluster(t)} {
		store, op := open(t, addrs...), testmethod.Op{Background: background.New, Async: true}
		work := func(ctx context.Context) (string, error) {
			return idempotent.Step(ctx, "charge", func(context.Context) (string, error) { return "done", nil })
		}
		front := testmethod.Leased(t, store, op, work, idempotent.WithWorkers(0))
		const backlog = 20
		for i := range backlog {
			if _, err := front.Try(t.Context(), fmt.Sprint(i)); !errors.Is(err, idempotent.ErrInProgress) {
				t.Fatal(err)
			}
		}
		for _, addr := range addrs {
			node := redis.NewClient(&redis.Options{Addr: addr})
			if err := errors.Join(node.ConfigSet(t.Context(), "maxmemory", "1").Err(), node.Close()); err != nil {
				t.Fatal(err)
			}
		}
		if err := testmethod.Leased(t, store, op, work).Start(); err != nil {
			t.Fatal(err)
		}
		for i := range backlog {
			testserver.Eventually(t, "an answer", func() bool {
				_, err := front.Try(t.Context(), fmt.Sprint(i))
				return err == nil
			})
		}
		if _, err := front.Try(t.Context(), "new"); !errors.Is(err, idempotent.ErrUnavailable) {
			t.Errorf("a new request got %v", err)
		}
	}
}
