package guard

import "context"

// Refuse returns a context that makes a pool return err without taking a
// connection. Nothing else can put an error into the rows or results of pgx.
func Refuse(ctx context.Context, err error) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return refused{ctx, err}
}

type refused struct {
	context.Context
	err error
}

func (r refused) Err() error { return r.err }
