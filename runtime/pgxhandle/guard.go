package pgxhandle

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/runtime/internal/engine"
)

var errBypass = errors.New("pgxhandle: the pool was used inside a transactional call, where a retry could repeat its writes; use a *pgxhandle.DB in its place")

// Open is [pgxpool.New] for a handle, whose pool has a [Guard].
func Open(ctx context.Context, connString string) (*DB, error) {
	config, err := pgxpool.ParseConfig(connString)
	if err != nil {
		return nil, err
	}
	Guard(config)
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	return New(pool), nil
}

// Guard makes a pool refuse a context that has a call's transaction. Code that
// still holds the pool itself then fails, and cannot commit on its own. Call it
// after setting the config's other hooks.
func Guard(config *pgxpool.Config) {
	prepare, accept := config.PrepareConn, config.BeforeAcquire //nolint:staticcheck // setting PrepareConn turns it off
	config.PrepareConn = func(ctx context.Context, conn *pgx.Conn) (bool, error) {
		switch {
		case engine.InTx(ctx):
			return true, errBypass
		case prepare != nil:
			return prepare(ctx, conn)
		}
		return accept == nil || accept(ctx, conn), nil
	}
}
