package orm

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"testing"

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

func TestGormWritesCommitWithTheRecord(t *testing.T) {
	database := try.Open(t, try.Orders)
	service, store, err := open(openSqlx(t, database.URL).DB)
	try.Must(t, err)
	api, err := NewIdempotentService(service, store, ServiceScopes{Tenant: auth.TenantID})
	try.Must(t, err)
	try.ShutDown(t, api)
	wantExactlyOnce(t, database, api.Create)
}

// Earlier releases had users bind GORM or sqlx, which were on the pool, to the method's transaction.
func TestLibraryThatIsBoundToTheTransaction(t *testing.T) {
	for _, library := range []string{"GORM", "sqlx"} {
		database := try.Open(t, try.Orders)
		pool := openSqlx(t, database.URL)
		db, err := gorm.Open(postgres.New(postgres.Config{Conn: pool.DB}))
		try.Must(t, err)
		api, err := NewIdempotentBound(&Bound{db, pool}, pgstore.NewSQL(pool.DB), BoundScopes{Tenant: auth.TenantID})
		try.Must(t, err)
		try.ShutDown(t, api)
		wantExactlyOnce(t, database, map[string]create{"GORM": api.Gorm, "sqlx": api.Sqlx}[library])
	}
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
