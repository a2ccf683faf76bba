package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/idemgen/idemgen/examples/quickstart/db"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

// demo serves on a temporary database, and plays a client that retries.
func demo(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "quickstart")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var played error
	err = serve(ctx, "127.0.0.1:0", filepath.Join(dir, "orders.db"), func(url string, store *sqlitestore.Store) {
		defer stop()
		defer http.DefaultClient.CloseIdleConnections()
		played = errors.Join(retries(out, url), duplicates(out, url), tally(ctx, out, db.New(store.DB())))
	})
	return errors.Join(played, err)
}

func retries(out io.Writer, url string) error {
	for _, step := range []struct {
		title  string
		amount int
	}{{"A first request", 1999}, {"The same request again", 1999}, {"The same key with another amount", 2999}} {
		a, err := order(url, "order-1", step.amount)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s (key order-1, amount %d)\n  %s\n  %s\n\n", step.title, step.amount, a.kind, a.body)
	}
	return nil
}

func duplicates(out io.Writer, url string) error {
	answers, errs := make([]answer, 50), make([]error, 50)
	var wg sync.WaitGroup
	for i := range answers {
		wg.Go(func() { answers[i], errs[i] = order(url, "order-2", 500) })
	}
	wg.Wait()
	counts := map[string]int{}
	for _, a := range answers {
		counts[a.kind]++
	}
	fmt.Fprintln(out, "50 copies of one request at once (key order-2)")
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(out, "  %2d x %s\n", counts[kind], kind)
	}
	return errors.Join(errs...)
}

func tally(ctx context.Context, out io.Writer, q *db.Queries) error {
	orders, err := q.CountOrders(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nOrders in the database: %d\n", orders)
	records, err := q.CountServiceCreateByState(ctx)
	for _, r := range records {
		fmt.Fprintf(out, "Idempotency records:    %d %s\n", r.Count, r.State)
	}
	return err
}

type answer struct{ kind, body string }

func order(url, key string, amount int) (answer, error) {
	req, err := http.NewRequest(http.MethodPost, url+"/orders", strings.NewReader(fmt.Sprintf(`{"product_id":"book","amount":%d}`, amount)))
	if err != nil {
		return answer{}, err
	}
	req.SetBasicAuth("acme", "")
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", key)
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return answer{}, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	a := answer{res.Status, string(body)}
	for _, name := range []string{"Idempotent-Replayed", "Retry-After"} {
		if value := res.Header.Get(name); value != "" {
			a.kind += ", " + name + ": " + value
		}
	}
	return a, err
}
