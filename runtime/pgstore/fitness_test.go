package pgstore_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storage"
)

func wantCause(t *testing.T, what string, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("%s: got %v, want an error with %q", what, err, cause)
	}
}

// wantRefused checks that no call runs through url, on either driver.
func wantRefused(t *testing.T, url, cause string) {
	t.Helper()
	f := connect(t, url)
	_, err := f.plain(func(context.Context, pgx.Tx) error {
		t.Error("the method ran")
		return nil
	}).Try(t.Context(), "k")
	if wantCause(t, "a call", err, cause); !errors.Is(err, idempotent.ErrUnavailable) {
		t.Errorf("a call: %v is not ErrUnavailable", err)
	}
	db := sql.OpenDB(stdlib.GetConnector(*f.pool.Config().ConnConfig))
	defer db.Close()
	_, err = pgstore.NewSQL(db).Get(t.Context(), storage.ID{Key: "k"})
	wantCause(t, "a read through database/sql", err, cause)
}

// Each case hides a built-in function behind one that acts as another server's does.
func TestServerThatLacksWhatTheStoreNeedsIsRefused(t *testing.T) {
	t.Parallel()
	const (
		lock    = "CREATE FUNCTION pg_advisory_xact_lock(bigint) RETURNS void LANGUAGE plpgsql AS "
		setting = "CREATE FUNCTION current_setting(name text) RETURNS text LANGUAGE sql AS "
	)
	for name, c := range map[string]struct{ function, cause string }{
		"locks that always succeed": {lock + "'BEGIN END'", "only pretends to lock"},
		"no locks":                  {lock + "$$ BEGIN RAISE feature_not_supported; END $$", "trying an advisory lock"},
		"a missing setting": {
			setting + "$$ SELECT pg_catalog.current_setting(replace(name, 'standby_names', 'standby_names_')) $$",
			`unrecognized configuration parameter "synchronous_standby_names`,
		},
		"an old release": {setting + "$$ SELECT '110022'::text $$", "PostgreSQL 11, and the store needs 12"},
	} {
		t.Run(name, func(t *testing.T) {
			url := testserver.Postgres(t)
			open(t, url).exec(c.function)
			url += "&search_path=public,pg_catalog"
			wantRefused(t, url, c.cause)
		})
	}
}

func TestTableWithoutRowAddressesIsRefused(t *testing.T) {
	t.Parallel()
	url := testserver.Postgres(t)
	open(t, url).exec("ALTER TABLE idempotency_records RENAME TO hidden; CREATE VIEW idempotency_records AS TABLE hidden")
	wantRefused(t, url, "system columns")
}

func TestPoolerInStatementModeIsRefused(t *testing.T) {
	t.Parallel()
	direct := testserver.Postgres(t)
	open(t, direct)
	url := testserver.PgBouncer(t, direct, "pool_mode = statement") + "&default_query_exec_mode=exec"
	wantCause(t, "Migrate", connect(t, url).Migrate(t.Context()), "statement pooling mode")
	wantRefused(t, url, "statement pooling mode")
}

// The oldest pgx has no New2, whose pools have no dial function in their Config.
func TestPoolThatHidesItsSettingsIsRefused(t *testing.T) {
	t.Parallel()
	config := open(t, testserver.Postgres(t)).pool.Config()
	config.ConnConfig.DialFunc = nil
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	wantCause(t, "Migrate", pgstore.New(pool).Migrate(t.Context()), "pgxpool.New2")
	_, err = fixture{pgstore.New(pool), t, pool}.plain(succeed).Try(t.Context(), "k")
	wantCause(t, "a call", err, "pgxpool.New2")
}

func TestStandbyAndPoolersInFrontOfIt(t *testing.T) {
	t.Parallel()
	primary, standby := testserver.StartSyncPostgres(t, "synchronous_commit=remote_apply")
	direct, standbys := primary.Database(t), []*testserver.Server{standby}
	f := open(t, direct)

	t.Run("Pgpool-II works without load balancing", func(t *testing.T) {
		wireSuite(t, testserver.Pgpool(t, primary.Database(t), standbys, "load_balance_mode = off"))
	})

	const cause = "reads to a standby"
	splitting := testserver.Pgpool(t, direct, standbys)
	t.Run("reads on the standby are refused", func(t *testing.T) {
		wantCause(t, "Migrate", connect(t, splitting).Migrate(t.Context()), cause)
		wantRefused(t, splitting, cause)
	})

	t.Run("so are those of a later connection", func(t *testing.T) {
		config, later := f.pool.Config(), connect(t, splitting).pool.Config().ConnConfig.Port
		port := config.ConnConfig.Port
		config.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error {
			c.Port = port
			return nil
		}
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		if err != nil {
			t.Fatal(err)
		}
		defer pool.Close()
		m := fixture{pgstore.New(pool), t, pool}.plain(succeed)
		m.Want("first", "ok")
		port = later
		pool.Reset()
		_, err = m.Try(t.Context(), "second")
		wantCause(t, "a call", err, cause)
		fixture{t: t, pool: f.pool}.wantRows(1)
	})

	t.Run("a standby itself can be read, and runs nothing", func(t *testing.T) {
		onStandby := connect(t, strings.Replace(direct, primary.Addr, standby.Addr, 1))
		if _, err := onStandby.Get(t.Context(), storage.ID{Key: "k"}); err != nil {
			t.Error(err)
		}
		_, err := onStandby.plain(succeed).Try(t.Context(), "k")
		wantCause(t, "a call", err, "connect to the primary")
	})
}
