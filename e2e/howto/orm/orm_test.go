package orm

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jmoiron/sqlx"
	_ "github.com/lib/pq"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/storetest"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func openSqlx(t *testing.T, url string) *sqlx.DB {
	db, err := sqlx.Open("postgres", url)
	try.Must(t, err)
	db.SetMaxOpenConns(8)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func openGorm(t *testing.T, pool *pgxpool.Pool) (*gorm.DB, *pgstore.PoolStore) {
	store := pgstore.OpenSQL(pool)
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: store.DB()}))
	try.Must(t, err)
	return db, store
}

type create = func(context.Context, string, Order) (idempotent.Result[Order], error)

func wantExactlyOnce(t *testing.T, db try.Database, create create) {
	ctx := auth.WithTenant(t.Context(), "acme")
	var duplicates sync.WaitGroup
	for range 8 {
		duplicates.Go(func() {
			if _, err := create(ctx, "a", Order{Item: "tea", Amount: 60}); err != nil && !errors.Is(err, idempotent.ErrInProgress) {
				t.Error(err)
			}
		})
	}
	duplicates.Wait()
	if res, err := create(ctx, "a", Order{Item: "tea", Amount: 60}); err != nil || !res.Replayed || res.Value != (Order{1, "tea", 60}) {
		t.Errorf("got %+v, %v", res, err)
	}
	for _, replayed := range []bool{false, true} {
		if res, err := create(ctx, "b", Order{Item: "rice", Amount: 60}); !errors.Is(err, errOverLimit) || res.Replayed != replayed {
			t.Errorf("got %+v, %v", res, err)
		}
	}
	db.Want("SELECT item, amount FROM orders", "(tea,60)")
}

func TestSqlxWritesCommitWithTheRecord(t *testing.T) {
	database := try.Open(t, try.Orders)
	pool := database.Pool
	store := pgstore.OpenSQL(pool)
	db := sqlx.NewDb(store.DB(), "pgx")
	api, err := NewIdempotentSqlxService(&SqlxService{db}, store, SqlxServiceScopes{Tenant: auth.TenantID})
	try.Must(t, err)
	try.ShutDown(t, api)
	wantExactlyOnce(t, database, api.Create)
}

func TestSqlxOnLibPq(t *testing.T) {
	database := try.Open(t, try.Orders)
	db := openSqlx(t, database.URL)
	api, err := NewIdempotentSqlxService(&SqlxService{db}, pgstore.NewSQL(db.DB), SqlxServiceScopes{Tenant: auth.TenantID})
	try.Must(t, err)
	try.ShutDown(t, api)
	wantExactlyOnce(t, database, api.Create)
}

func TestGormWritesCommitWithTheRecord(t *testing.T) {
	database := try.Open(t, try.Orders)
	db, store := openGorm(t, database.Pool)
	api, err := NewIdempotentGormService(&GormService{db}, store, GormServiceScopes{Tenant: auth.TenantID})
	try.Must(t, err)
	try.ShutDown(t, api)
	wantExactlyOnce(t, database, api.Create)
	try.Must(t, db.First(&Order{}).Error) // the shared handle is still on the pool
}

// gormFunc is a GormServiceMethods with any body.
type gormFunc func(*sql.Tx) error

func (f gormFunc) Create(_ context.Context, tx *sql.Tx, o Order) (Order, error) { return o, f(tx) }

// callTwice returns the error of a retry of a method with the given body.
func callTwice(t *testing.T, database try.Database, body func(*gorm.DB) error) error {
	ctx := auth.WithTenant(t.Context(), "acme")
	db, store := openGorm(t, database.Pool)
	svc := gormFunc(func(tx *sql.Tx) error { return body(inTx(ctx, db, tx)) })
	api, err := NewIdempotentGormService(svc, store, GormServiceScopes{Tenant: auth.TenantID})
	try.Must(t, err)
	try.ShutDown(t, api)
	_, _ = api.Create(ctx, "k", Order{})
	_, err = api.Create(ctx, "k", Order{})
	return err
}

func TestGormTransactionIsASavepoint(t *testing.T) {
	database := try.Open(t, try.Orders)
	try.Must(t, callTwice(t, database, func(db *gorm.DB) error {
		_ = db.Transaction(func(db *gorm.DB) error { return errors.Join(db.Create(&Order{Item: "undone"}).Error, errOverLimit) })
		return db.Transaction(func(db *gorm.DB) error { return db.Create(&Order{Item: "kept"}).Error })
	}))
	database.Want("SELECT item FROM orders", "(kept)")
}

func TestEarlyCommitIsRefused(t *testing.T) {
	database := try.Open(t, try.Orders)
	err := callTwice(t, database, func(db *gorm.DB) error { return db.Create(&Order{Item: "tea"}).Commit().Error })
	if err == nil || errors.Is(err, idempotent.ErrOutcomeUnknown) {
		t.Errorf("got %v", err)
	}
	database.Want("SELECT item FROM orders", "")
}

func TestStoreOnLibPq(t *testing.T) {
	url := testserver.Postgres(t)
	db := openSqlx(t, url)
	store := pgstore.NewSQL(db.DB)
	try.Must(t, store.Migrate(t.Context()))
	db.MustExec(try.Orders)
	storetest.RunTx(t, storetest.Database[*sql.Tx]{
		Store: store,
		Reopen: func(t *testing.T, relay func(string) string) idempotent.TxStore[*sql.Tx] {
			return pgstore.NewSQL(openSqlx(t, testserver.Via(t, url, relay)).DB)
		},
		Write: func(ctx context.Context, tx *sql.Tx, name string) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO orders (item) VALUES ($1)", name)
			return err
		},
		Count: func(ctx context.Context, name string) (n int, err error) {
			err = db.GetContext(ctx, &n, "SELECT count(*) FROM orders WHERE item = $1", name)
			return n, err
		},
	})
}

func TestSqlxTxDoesNotKnowItsPlaceholders(t *testing.T) {
	db := openSqlx(t, testserver.Postgres(t))
	tx := &sqlx.Tx{Mapper: db.Mapper}
	if got := tx.Rebind("?") + " " + db.Rebind("?"); got != "? $1" {
		t.Errorf("got %s; the page's advice to bind through the DB may be out of date", got)
	}
}
