package undo

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

const schema = `
	CREATE TABLE stock (item text PRIMARY KEY, free int);
	CREATE TABLE provider (key text PRIMARY KEY, item text, charged bool)`

func TestMain(m *testing.M) {
	if point := os.Getenv("KILL_AT"); point != "" {
		if err := checkOutUntilKilled(os.Getenv("DATABASE_URL"), point); !errors.Is(err, ErrDeclined) {
			log.Fatal(err)
		}
		return
	}
	testserver.Main(m)
}

// service has a provider that declines a key once and then accepts it, as if the
// customer had topped up. So a decline that is forgotten turns into a charge.
func service(pool *pgxpool.Pool) *Service {
	return &Service{Charge: func(ctx context.Context, key, item string) (c Charge, err error) {
		const ask = "INSERT INTO provider VALUES ($1, $2, false) ON CONFLICT (key) DO UPDATE SET charged = true RETURNING key, NOT charged"
		err = pool.QueryRow(ctx, ask, key, item).Scan(&c.ID, &c.Declined)
		return c, err
	}}
}

// A fatalConn kills its process in place of one write.
type fatalConn struct {
	net.Conn
	writesLeft *atomic.Int64
}

func (c fatalConn) Write(data []byte) (int, error) {
	if c.writesLeft.Add(-1) <= 0 {
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
		time.Sleep(time.Minute)
	}
	return c.Conn.Write(data)
}

// checkOutUntilKilled buys the item that is named after the point, under that key.
func checkOutUntilKilled(url, point string) error {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return err
	}
	var writesLeft atomic.Int64
	n, _ := strconv.ParseInt(point, 10, 64)
	writesLeft.Store(n)
	config.ConnConfig.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return fatalConn{conn, &writesLeft}, err
	}
	ctx := auth.WithTenant(context.Background(), "acme")
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	api, err := wrap(service(pool), pgstore.New(pool), idempotent.WithLease(2*time.Second), idempotent.WithWorkers(0))
	if err == nil {
		_, err = api.Checkout(ctx, point, point)
	}
	return err
}

// killAtEachPoint starts one checkout after another, and kills each one write later,
// until one gets to its end. The provider is in the database, so its calls count too.
func killAtEachPoint(t *testing.T, db try.Database) (killed []string) {
	for n := 1; n < 200; n++ {
		point := strconv.Itoa(n)
		db.Exec("INSERT INTO stock VALUES ('" + point + "', 5)")
		process := exec.CommandContext(t.Context(), os.Args[0])
		process.Env = append(os.Environ(), "KILL_AT="+point, "DATABASE_URL="+db.URL)
		if process.Run() == nil {
			return killed
		}
		killed = append(killed, point)
	}
	t.Fatal("no checkout got to its end")
	return nil
}

func TestUndoSurvivesAKillAtEachPoint(t *testing.T) {
	db, ctx := try.Open(t, schema), auth.WithTenant(t.Context(), "acme")
	killed := killAtEachPoint(t, db)
	api, err := wrap(service(db.Pool), pgstore.New(db.Pool), idempotent.WithLogger(slog.New(slog.DiscardHandler)))
	try.Must(t, err)
	try.ShutDown(t, api)

	books := map[idempotent.State]string{idempotent.StateAbsent: "(5,0)", idempotent.StateFailed: "(5,0)", idempotent.StateCompleted: "(4,1)"}
	ends := map[idempotent.State]int{}
	for _, point := range killed {
		var status idempotent.Status[string]
		testserver.Eventually(t, "the end of checkout "+point, func() bool {
			status, err = api.LookupCheckout(ctx, point)
			return err == nil && books[status.State] != ""
		})
		if ends[status.State]++; status.State == idempotent.StateFailed && !errors.Is(status.Err, ErrDeclined) {
			t.Errorf("checkout %s: %v", point, status.Err)
		}
		db.Want(fmt.Sprintf("SELECT free, (SELECT count(*) FROM provider WHERE item = '%s' AND charged) FROM stock WHERE item = '%[1]s'", point), books[status.State])
	}
	// It completes if it is killed between the decline and that step's checkpoint.
	if t.Log(ends); len(ends) != len(books) {
		t.Errorf("the kills missed a part of the method")
	}
}

func TestSoldOutChargesNothing(t *testing.T) {
	db := try.Open(t, schema+"; INSERT INTO stock VALUES ('tea', 0)")
	api, err := wrap(service(db.Pool), pgstore.New(db.Pool))
	try.Must(t, err)
	try.ShutDown(t, api)
	if _, err := api.Checkout(auth.WithTenant(t.Context(), "acme"), "k", "tea"); !errors.Is(err, ErrSoldOut) {
		t.Error(err)
	}
	db.Want("SELECT free, (SELECT count(*) FROM provider) FROM stock", "(0,0)")
}
