package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxSenders is how many round trips may be under way before callers queue.
	maxSenders = 2
	maxBatch   = 128
	// maxBatchedBytes keeps a large record from holding small ones up.
	maxBatchedBytes = 16 << 10
	maxReplicaWait  = time.Second
)

// A request is a command, and how many replicas must have what it writes.
type request struct {
	cmd      redis.Cmder
	replicas int
	asking   bool // it follows a cluster's ASK
	// unconfirmed says why the replicas may lack the write.
	unconfirmed error
}

type sender = func(context.Context, *request) error

// exchange sends requests in one round trip. WAIT covers only its own connection's
// writes, so it goes in their pipeline.
func exchange(ctx context.Context, node *redis.Client, requests ...*request) {
	pipe, replicas := node.Pipeline(), 0
	for _, r := range requests {
		if r.asking {
			pipe.Do(ctx, "asking")
		}
		_ = pipe.Process(ctx, r.cmd) // it only queues
		replicas = max(replicas, r.replicas)
	}
	timeout := maxReplicaWait
	if limit := node.Options().ReadTimeout; limit > 0 {
		timeout = min(timeout, limit/2)
	}
	wait := waitCmd(ctx, replicas, timeout)
	if replicas > 0 {
		_ = pipe.Process(ctx, wait)
	}
	_, _ = pipe.Exec(ctx) // each command carries its own error
	for _, r := range requests {
		if got := int(wait.Val()); got < r.replicas {
			r.unconfirmed = cmp.Or(wait.Err(), fmt.Errorf("%d of %d replicas confirmed the write within %v", got, r.replicas, timeout))
		}
	}
}

// sendAlone sends a request to one server, outside any batch.
func sendAlone(ctx context.Context, node *redis.Client, r *request) error {
	if r.replicas == 0 && !r.asking {
		return node.Process(ctx, r.cmd)
	}
	exchange(ctx, node, r)
	return r.cmd.Err()
}

// A batcher sends the commands of concurrent callers in one pipeline. Nobody waits
// for company: a batch is whoever arrived during the last round trip.
type batcher struct {
	client  *redis.Client
	mu      sync.Mutex
	senders int
	queue   []*queued
}

type queued struct {
	ctx     context.Context
	request *request
	taken   bool // into a batch
	done    chan struct{}
}

func (b *batcher) send(ctx context.Context, r *request) error {
	b.mu.Lock()
	if b.senders < maxSenders {
		b.senders++
		b.mu.Unlock()
		defer func() {
			if batch := b.next(); batch != nil {
				go b.drain(batch)
			}
		}()
		return sendAlone(ctx, b.client, r)
	}
	q := &queued{ctx: ctx, request: r, done: make(chan struct{})}
	b.queue = append(b.queue, q)
	b.mu.Unlock()
	select {
	case <-ctx.Done():
		b.mu.Lock()
		defer b.mu.Unlock()
		if !q.taken {
			return notSent(ctx.Err())
		}
		return ctx.Err()
	case <-q.done:
		return r.cmd.Err()
	}
}

// next returns a sender's next batch, or retires the sender.
func (b *batcher) next() (batch []*queued) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.queue) > 0 && len(batch) < maxBatch {
		// A claim whose caller has given up must not arrive late.
		if b.queue[0].ctx.Err() == nil {
			b.queue[0].taken = true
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
		requests := make([]*request, len(batch))
		for i, q := range batch {
			requests[i] = q.request
		}
		exchange(batch[len(batch)-1].ctx, b.client, requests...)
		for _, q := range batch {
			close(q.done)
		}
	}
}
