package main

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

const progressInterval = 2 * time.Second

// A counted is a store that counts the records it has read and changed.
type counted struct {
	admin.Store
	read, changed atomic.Int64
}

// working runs fn, and says how far it has got for as long as that takes. It
// prints whole lines, which suit a log as well as a terminal.
func working[T any](a *app, store admin.Store, fn func(*counted) (T, error)) (T, error) {
	c, done, start := &counted{Store: store}, make(chan struct{}), time.Now()
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for tick := time.Tick(progressInterval); ; {
			select {
			case <-done:
				return
			case <-tick:
				fmt.Fprintf(a.log, "working for %s%s\n", age(time.Since(start)), c.totals())
			}
		}
	})
	defer reporter.Wait()
	defer close(done)
	return fn(c)
}

func (c *counted) totals() (text string) {
	if n := c.read.Load(); n > 0 {
		text += fmt.Sprintf(", %d read", n)
	}
	if n := c.changed.Load(); n > 0 {
		text += fmt.Sprintf(", %d done", n)
	}
	return text
}

func (c *counted) Scan(ctx context.Context, q storage.Query) iter.Seq2[storage.Item, error] {
	return func(yield func(storage.Item, error) bool) {
		c.Store.Scan(ctx, q)(func(e storage.Item, err error) bool {
			c.read.Add(1)
			return yield(e, err)
		})
	}
}

func (c *counted) Swap(ctx context.Context, w idempotent.Write) (idempotent.View, bool, error) {
	defer c.changed.Add(1)
	return c.Store.Swap(ctx, w)
}

func (c *counted) Delete(ctx context.Context, items []storage.Item) (int, error) {
	defer c.changed.Add(int64(len(items)))
	return c.Store.Delete(ctx, items)
}
