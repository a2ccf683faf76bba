package outbox

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func setUp(t *testing.T, db try.Database, worker *ChargeWorker) (*Service, *IdempotentService) {
	driver, quiet := riverpgxv5.New(db.Pool), slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})
	try.Must(t, err)
	_, err = migrator.Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	try.Must(t, err)
	workers := river.NewWorkers()
	river.AddWorker(workers, worker)
	jobs, err := river.NewClient(driver, &river.Config{
		Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 1}},
		FetchPollInterval: 100 * time.Millisecond, Logger: quiet,
	})
	try.Must(t, err)
	svc := &Service{jobs}
	api, err := NewIdempotentService(svc, pgstore.New(db.Pool), ServiceScopes{Tenant: auth.TenantID})
	try.Must(t, err)
	try.ShutDown(t, api)
	return svc, api
}

const counts = "SELECT (SELECT count(*) FROM orders) AS orders, (SELECT count(*) FROM river_job) AS jobs"

func TestJobCommitsWithTheOrderOrNotAtAll(t *testing.T) {
	db := try.Open(t, try.Orders+"; CREATE TABLE prices (amount bigint PRIMARY KEY)")
	_, api := setUp(t, db, &ChargeWorker{})
	ctx := auth.WithTenant(t.Context(), "acme")

	db.Exec("ALTER TABLE orders ADD FOREIGN KEY (amount) REFERENCES prices INITIALLY DEFERRED")
	if _, err := api.Create(ctx, "k", 5); err == nil || idempotent.IsFinal(err) {
		t.Errorf("a failed commit gave %v", err)
	}
	db.Want(counts, "(0,0)")

	db.Exec("INSERT INTO prices VALUES (5)")
	for range 3 {
		_, err := api.Create(ctx, "k", 5)
		try.Must(t, err)
	}
	db.Want(counts, "(1,1)")
}

func TestRetriedJobKeepsItsKey(t *testing.T) {
	db := try.Open(t, try.Orders+"; CREATE TABLE charges (key text, amount bigint)")
	answered := false
	svc, api := setUp(t, db, &ChargeWorker{charge: func(ctx context.Context, key string, amount int64) error {
		_, err := db.Pool.Exec(ctx, "INSERT INTO charges VALUES ($1, $2)", key, amount)
		if !answered {
			answered = true
			return errors.New("the provider's answer was lost")
		}
		return err
	}})
	try.Must(t, svc.jobs.Start(context.Background()))
	t.Cleanup(func() { try.Must(t, svc.jobs.Stop(context.Background())) })

	_, err := api.Create(auth.WithTenant(t.Context(), "acme"), "k", 5)
	try.Must(t, err)
	testserver.Eventually(t, "the job", func() bool { return db.Rows("SELECT state FROM river_job") == "(completed)" })
	db.Want("SELECT amount, length(key), count(*) FROM charges GROUP BY key, amount", "(5,36,2)")
}
