package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

var resumable = []idempotent.State{idempotent.StateUnknown, admin.Resuming, idempotent.StateQueued}

const releaseAdvice = "If it is safe to run again, use settle --as release, which queues it."

func (a *app) resume() *cobra.Command {
	var s selection
	var all, dryRun bool
	cmd := &cobra.Command{
		Use:   "resume [SCOPE KEY]",
		Short: "Have the service try stored requests again now",
		Long: `Make stored requests due now, with a new allowance of attempts: the one at
SCOPE KEY, those that the filters match, or --all. Only methods with unknown=resume
or async=true store their requests, and a running service makes the attempts.

This overrides no policy. An unknown outcome is held again if its method has
unknown=hold, or if its ttl has passed and there is no reconcile=.
` + releaseAdvice,
		Example: `  idemctl resume acme pay-1
  idemctl resume --operation billing.pay --cause 5f0c1be7a9d2`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := s.checkChoice(a, cmd, args, all); err != nil {
				return err
			}
			return a.withStore(cmd, func(ctx context.Context, store admin.Store) error {
				entries, err := working(a, store, func(c *counted) ([]admin.Entry, error) { return s.choose(ctx, c, args, resumable...) })
				if err != nil {
					return err
				}
				return a.makeDue(ctx, store, entries, dryRun)
			})
		},
	}
	s.register(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "resume every unknown, resuming and queued record")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show what would be resumed, and change nothing")
	return cmd
}

func (a *app) makeDue(ctx context.Context, store admin.Store, chosen []admin.Entry, dryRun bool) (err error) {
	if state := chosen[0].State; state != admin.Partial && !slices.Contains(resumable, state) {
		return fmt.Errorf("the record is %s, so there is nothing to resume", state)
	}
	entries := slices.DeleteFunc(slices.Clone(chosen), func(e admin.Entry) bool { return !e.HasRequest })
	var skipped error
	if n := len(chosen) - len(entries); n > 0 {
		skipped = fmt.Errorf("no request is stored for %s: that takes unknown=resume or async=true. Use settle, or have the client retry", records(n))
	}
	summary := "Dry run: %s would be made due.\n"
	if !dryRun {
		entries, err = working(a, store, func(c *counted) ([]admin.Entry, error) { return admin.Resume(ctx, c, entries) })
		summary = "Made %s due. A running service makes the attempts.\n"
	}
	err = errors.Join(err, entryLayout.print(a, listedOf(entries...)), skipped)
	if len(entries) > 0 {
		fmt.Fprintf(a.log, summary, records(len(entries)))
		a.warnOfHolds(entries)
	}
	return err
}

// warnOfHolds cannot be certain, because a record does not say what its method's policy is.
func (a *app) warnOfHolds(entries []admin.Entry) {
	var held, old int
	for _, e := range entries {
		if e.State != idempotent.StateQueued && e.PastTTL {
			old++
		} else if e.State == idempotent.StateUnknown {
			held++
		}
	}
	if old > 0 {
		fmt.Fprintf(a.log, "The ttl has passed for %s: without reconcile=, such a request is held again and does not run. %s\n", records(old), releaseAdvice)
	}
	if held > 0 {
		fmt.Fprintf(a.log, "With neither unknown=resume, unknown=rerun nor reconcile=, a held request is held again and does not run. %s\n", releaseAdvice)
	}
}
