package redisstore

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"
)

const (
	// maxSenders is how many round trips may be under way before callers queue.
	maxSenders = 2
	maxBatch   = 128
	// maxBatchedBytes keeps a large record from holding small ones up.
	maxBatchedBytes = 16 << 10
)

type sender = func(context.Context, redis.Cmder) error

// A batcher sends the commands of concurrent callers in one pipeline. Nobody waits
// for company: a batch is whoever arrived during the last round trip.
type batcher struct {
	client  *redis.Client
	mu      sync.Mutex
	senders int
	queue   []*queued
}

type queued struct {
	ctx  context.Context
	cmd  redis.Cmder
	done chan struct{}
}

func (b *batcher) send(ctx context.Context, cmd redis.Cmder) error {
	b.mu.Lock()
	if b.senders < maxSenders {
		b.senders++
		b.mu.Unlock()
		defer func() {
			if batch := b.next(); batch != nil {
				go b.drain(batch)
			}
		}()
		return b.client.Process(ctx, cmd)
	}
	q := &queued{ctx: ctx, cmd: cmd, done: make(chan struct{})}
	b.queue = append(b.queue, q)
	b.mu.Unlock()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-q.done:
		return cmd.Err()
	}
}

// next returns a sender's next batch, or retires the sender.
func (b *batcher) next() (batch []*queued) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.queue) > 0 && len(batch) < maxBatch {
		// A claim whose caller has given up must not arrive late.
		if b.queue[0].ctx.Err() == nil {
			batch = append(batch, b.queue[0])
		}
		b.queue[0], b.queue = nil, b.queue[1:]
	}
	if batch == nil {
		b.senders--
	}
	return batch
}

func (b *batcher) drain(batch []*queued) {
	for ; batch != nil; batch = b.next() {
		pipe := b.client.Pipeline()
		for _, q := range batch {
			_ = pipe.Process(q.ctx, q.cmd) // it only queues
		}
		_, _ = pipe.Exec(batch[len(batch)-1].ctx) // each command carries its own error
		for _, q := range batch {
			close(q.done)
		}
	}
}
