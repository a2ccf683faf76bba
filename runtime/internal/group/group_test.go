package group_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/group"
	"github.com/idemgen/idemgen/runtime/storage"
)

// busy returns a queue whose senders are all under way for d, and the sizes of its groups.
func busy(t *testing.T, d time.Duration, send func(context.Context)) (*group.Queue[int], func() []int) {
	var mu sync.Mutex
	var sizes []int
	q := &group.Queue[int]{Send: func(ctx context.Context, members []int) {
		send(ctx)
		mu.Lock()
		defer mu.Unlock()
		sizes = append(sizes, len(members))
	}}
	for range 2 {
		go func() { _ = q.Do(t.Context(), 0, func() { time.Sleep(d) }) }()
	}
	synctest.Wait()
	return q, func() []int {
		time.Sleep(time.Hour)
		mu.Lock()
		defer mu.Unlock()
		return slices.Sorted(slices.Values(sizes))
	}
}

func TestThoseWhoArriveMeanwhileGoTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, sizes := busy(t, time.Millisecond, func(context.Context) {})
		for i := range 130 {
			go func() { _ = q.Do(t.Context(), i, func() { t.Error("it went alone") }) }()
		}
		if got := sizes(); !slices.Equal(got, []int{2, 128}) {
			t.Errorf("groups of %v", got)
		}
		alone := false
		if err := q.Do(t.Context(), 0, func() { alone = true }); err != nil || !alone {
			t.Errorf("an idle queue made a caller wait: %v", err)
		}
	})
}

func TestBlockedSendersHoldNobodyUpForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, sizes := busy(t, time.Minute, func(context.Context) {})
		start := time.Now()
		if err := q.Do(t.Context(), 0, nil); err != nil || time.Since(start) > 50*time.Millisecond {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
		sizes()
	})
}

func TestCallerWhoLeavesIsNotSentAndEndsNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, sizes := busy(t, 10*time.Millisecond, func(ctx context.Context) {
			if time.Sleep(time.Second); ctx.Err() != nil {
				t.Error("the group was given up")
			}
		})
		for patience, notSent := range map[time.Duration]bool{time.Millisecond: true, 20 * time.Millisecond: false, time.Minute: false} {
			go func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				if err := q.Do(ctx, 0, nil); errors.Is(err, storage.ErrNotSent) != notSent || (err == nil) != (patience == time.Minute) {
					t.Errorf("with %v: %v", patience, err)
				}
			}()
		}
		if got := sizes(); !slices.Equal(got, []int{2}) {
			t.Errorf("groups of %v", got)
		}
	})
}
