package redisstore

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/idemgen/idemgen/runtime/internal/group"
)

const maxReplicaWait = time.Second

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
	sendAll(ctx, pipe)
	for _, r := range requests {
		// After an error, the count may be that of an earlier try.
		if got, err := wait.Result(); err != nil && r.replicas > 0 {
			r.unconfirmed = err
		} else if int(got) < r.replicas {
			r.unconfirmed = fmt.Errorf("%d of %d replicas confirmed the write within %v", got, r.replicas, timeout)
		}
	}
}

// sendAll leaves each command of pipe with its reply or an error. Exec alone may leave
// it with neither, as when a client's hook refuses the pipeline.
func sendAll(ctx context.Context, pipe redis.Pipeliner) {
	cmds, err := pipe.Exec(ctx)
	if err != nil && !slices.ContainsFunc(cmds, func(cmd redis.Cmder) bool { return cmd.Err() != nil }) {
		for _, cmd := range cmds {
			cmd.SetErr(err)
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

// sendInGroups returns a sender that puts the commands of concurrent callers in one pipeline.
func sendInGroups(client *redis.Client) sender {
	queue := &group.Queue[*request]{Send: func(ctx context.Context, requests []*request) { exchange(ctx, client, requests...) }}
	return func(ctx context.Context, r *request) error {
		if err := queue.Do(ctx, r, func() { _ = sendAlone(ctx, client, r) }); err != nil {
			return err
		}
		return r.cmd.Err()
	}
}
