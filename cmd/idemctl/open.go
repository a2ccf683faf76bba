package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"

	"github.com/idemgen/idemgen/queries"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/redisstore"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

const connectTimeout = 10 * time.Second

// withStore runs fn on the target, which must already have this release's schema.
func (a *app) withStore(cmd *cobra.Command, fn func(context.Context, admin.Store) error) error {
	ctx := cmd.Context()
	e, address, err := a.target.parse()
	if err == nil && e == engineSQLite {
		err = checkSQLite(ctx, address)
	}
	if err != nil {
		return err
	}
	store, closeStore, err := a.target.open(ctx, e, address)
	if err != nil {
		return err
	}
	defer closeStore()
	// A store's first read checks its schema.
	if _, err := store.Get(ctx, idempotent.ID{}); err != nil {
		return err
	}
	return fn(ctx, store)
}

func (t target) open(ctx context.Context, e engine, address string) (store admin.Store, closeStore func(), err error) {
	switch e {
	case enginePostgres:
		pool, err := openPool(ctx, address)
		return pgstore.New(pool, pgstore.WithSchema(t.schema)), pool.Close, err
	case engineMySQL:
		db, err := openMySQL(ctx, address)
		if err != nil {
			return nil, nil, err
		}
		return mysqlstore.New(db), func() { _ = db.Close() }, nil
	case engineSQLite:
		s, err := sqlitestore.Open(address)
		return s, func() { _ = s.Close() }, err
	}
	client, err := openRedis(e, address)
	if err != nil {
		return nil, nil, err
	}
	// Whether the server is durable enough is the service's decision.
	opts := []redisstore.Option{redisstore.WithPrefix(t.prefix), redisstore.AllowEviction(), redisstore.AllowNoAppendOnlyFile()}
	if err := client.Do(ctx, "wait", 0, 0).Err(); redis.HasErrorPrefix(err, "NOPERM") || redis.HasErrorPrefix(err, "unknown command") {
		opts = append(opts, redisstore.AllowUnreplicatedWrites())
	}
	store, err = redisstore.New(ctx, client, opts...)
	if errors.Is(err, redisstore.ErrClusterNode) {
		err = fmt.Errorf("%w: start the URL with redis+cluster:// or rediss+cluster://", err)
	}
	if err != nil {
		return nil, nil, errors.Join(err, client.Close())
	}
	return store, func() { _ = client.Close() }, nil
}

func openPool(ctx context.Context, address string) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(address)
	if e, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		e.ConnString = "the store's URL"
	}
	if err != nil {
		return nil, err
	}
	// This mode prepares no named statements, so it works through any PgBouncer.
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	return pgxpool.NewWithConfig(ctx, config)
}

func openRedis(e engine, address string) (redis.UniversalClient, error) {
	logging.Disable() // the client would repeat each error that is returned
	if e == engineRedisCluster {
		options, err := redis.ParseClusterURL(address)
		if err != nil {
			return nil, err
		}
		return redis.NewClusterClient(options), nil
	}
	options, err := redis.ParseURL(address)
	if err != nil {
		return nil, err
	}
	return redis.NewClient(options), nil
}

// checkSQLite looks before sqlitestore.Open does, which would make a database
// from a mistyped path, or add the table to some other program's.
func checkSQLite(ctx context.Context, path string) error {
	path, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no SQLite file at %s; check the path, or create it with idemctl migrate", path)
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: "mode=rw&_pragma=busy_timeout(10000)"}
	db, err := sql.Open("sqlite", uri.String())
	if err != nil {
		return err
	}
	defer db.Close()
	var version int
	if err := db.QueryRowContext(ctx, "SELECT coalesce(max(version), 0) FROM idempotency_migrations").Scan(&version); err != nil {
		return fmt.Errorf("%s holds no idempotency records; check the path, or run idemctl migrate: %w", path, err)
	}
	return queries.SQLite.Check(version)
}
