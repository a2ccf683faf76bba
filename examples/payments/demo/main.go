// Command demo kills the payment service between a charge and its record, sends
// no retry, and counts the charges. It needs an empty database at DATABASE_URL.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/idemgen/idemgen/examples/payments/db"
	"github.com/idemgen/idemgen/examples/payments/provider"
)

func main() {
	if err := run(os.Stdout, os.Getenv("DATABASE_URL"), (*demo).crash, (*demo).resume, (*demo).tally); err != nil {
		log.Fatal(err)
	}
}

type demo struct {
	out      io.Writer
	provider provider.Server
	service  service
	queries  *db.Queries
}

// run starts the provider and the service, and plays the scenes.
func run(out io.Writer, databaseURL string, scenes ...func(*demo, context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	pool, err := pgxpool.New(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	dir, err := os.MkdirTemp("", "payments")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	d := &demo{out: out, queries: db.New(pool)}
	bank := httptest.NewServer(&d.provider)
	defer bank.Close()
	d.service = service{providerURL: bank.URL, databaseURL: databaseURL}
	defer d.service.kill()
	if err := d.service.build(ctx, dir); err != nil {
		return err
	}
	if err := d.service.start(ctx); err != nil {
		return err
	}
	for _, scene := range scenes {
		if err := scene(d, ctx); err != nil {
			return err
		}
	}
	return nil
}

// crash leaves a payment that is charged and not recorded.
func (d *demo) crash(ctx context.Context) error {
	charged, answer := d.provider.TimeOutOnce(), make(chan string, 1)
	go func() { answer <- d.service.pay(ctx) }()
	select {
	case <-charged:
	case got := <-answer:
		return fmt.Errorf("the provider was not reached: %s", got)
	}
	d.service.kill()
	fmt.Fprintf(d.out, "The provider takes the money and stalls, and the service is killed.\n  client: %s\n\n", <-answer)
	return nil
}

// resume starts the service again, and watches it finish the payment.
func (d *demo) resume(ctx context.Context) error {
	if err := d.service.start(ctx); err != nil {
		return err
	}
	fmt.Fprintln(d.out, "The client has gone, and sends no retry. The service is started again.\nUnresolved payments, by the generated query:")
	for shown := ""; ; time.Sleep(100 * time.Millisecond) {
		rows, err := d.queries.ListUnresolvedServicePay(ctx, 10)
		if err != nil {
			return err
		} else if len(rows) == 0 {
			break
		}
		if r := rows[0]; r.State != shown {
			shown = r.State
			fmt.Fprintf(d.out, "  tenant %s, invoice %s: %s\n", r.Scope, r.Label, r.State)
		}
	}
	fmt.Fprintf(d.out, "  none\n\nOnce the lease had lapsed, the service finished the payment by itself.\n  status: %s\n\n", d.service.status(ctx))
	return nil
}

func (d *demo) tally(ctx context.Context) error {
	payments, err := d.queries.CountPayments(ctx)
	if err != nil {
		return err
	}
	unresolved, err := d.queries.ListUnresolvedServicePay(ctx, 10)
	charges, requests := d.provider.Ledger()
	fmt.Fprintf(d.out, "Charges at the provider: %d (it was asked %d times)\nPayments on record:      %d\nUnresolved:              %d\n",
		len(charges), requests, payments, len(unresolved))
	return err
}
