package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/idemgen/idemgen/runtime/admin"
)

func (a *app) stats() *cobra.Command {
	var q admin.CountQuery
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Count records by operation and state",
		Args:  takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if q.StuckAfter <= 0 {
				return errors.New("--stuck-after must be positive")
			}
			return a.withStore(cmd, func(ctx context.Context, store admin.Store) error { return a.printStats(ctx, store, q) })
		},
	}
	cmd.Flags().BoolVar(&q.Unresolved, "unresolved", false, "count only unresolved records, which is quick on a large table")
	cmd.Flags().DurationVar(&q.StuckAfter, "stuck-after", admin.DefaultStuckAfter, "count a running call as stuck after this long without finishing a step")
	return cmd
}

// A transaction is an [admin.Transaction] as it is printed.
type transaction struct {
	PID         int      `json:"pid"`
	Seconds     *float64 `json:"age_seconds"` // null if it is hidden
	State       string   `json:"state"`
	Client      string   `json:"client"`
	Application string   `json:"application"`
}

type report struct {
	Operations   []admin.Summary `json:"operations"`
	Transactions []transaction   `json:"transactions"`
}

func (a *app) printStats(ctx context.Context, store admin.Store, q admin.CountQuery) error {
	r, err := working(a, store, func(*counted) (report, error) { return gather(ctx, store, q) })
	switch {
	case err != nil:
		return err
	case a.json:
		return writeJSON(a.out, r)
	case len(r.Operations) == 0:
		fmt.Fprintln(a.log, "No records.")
	}
	if err := summaryLayout(q).table(a.out, r.Operations); err != nil || len(r.Transactions) == 0 {
		return err
	}
	fmt.Fprintln(a.out, "\nRunning transactional calls:")
	return transactionLayout.table(a.out, r.Transactions)
}

func gather(ctx context.Context, store admin.Store, q admin.CountQuery) (report, error) {
	summaries, err := admin.Stats(ctx, store, q)
	if err != nil {
		return report{}, err
	}
	r := report{Operations: append([]admin.Summary{}, summaries...), Transactions: []transaction{}}
	running, err := admin.Transactions(ctx, store)
	for _, t := range running {
		shown := transaction{t.PID, new(t.Age.Seconds()), t.State, t.Client, t.Application}
		if t.Hidden {
			shown.Seconds, shown.State = nil, "hidden without pg_read_all_stats"
		}
		r.Transactions = append(r.Transactions, shown)
	}
	return r, err
}

func summaryLayout(q admin.CountQuery) layout[admin.Summary] {
	heading := "OPERATION PROCESSING STUCK UNKNOWN PARTIAL"
	if !q.Unresolved {
		heading += " COMPLETED FAILED RETRYABLE EXPIRED"
	}
	return layout[admin.Summary]{heading + " QUEUED RESUMING OLDEST", func(s admin.Summary) []string {
		counts := []int64{s.Processing, s.Stuck, s.Unknown, s.Partial}
		if !q.Unresolved {
			counts = append(counts, s.Completed, s.Failed, s.Retryable, s.Expired)
		}
		return append(numbers(s.Operation, append(counts, s.Queued, s.Resuming)...), age(time.Duration(s.BacklogSeconds)*time.Second))
	}}
}

var transactionLayout = layout[transaction]{"PID AGE STATE CLIENT APPLICATION", func(t transaction) []string {
	running := "?"
	if t.Seconds != nil {
		running = age(time.Duration(*t.Seconds * float64(time.Second)))
	}
	return []string{strconv.Itoa(t.PID), running, t.State, t.Client, t.Application}
}}
