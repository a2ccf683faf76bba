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

func (a *app) resume() *cobra.Command {
	var s selection
	var all, dryRun bool
	cmd := &cobra.Command{
		Use:   "resume [SCOPE KEY]",
		Short: "Have the service try stored requests again now",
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

func (a *app) makeDue(ctx context.Context, store admin.Store, entries []admin.Entry, dryRun bool) error {
	if state := entries[0].State; !slices.Contains(resumable, state) {
		return fmt.Errorf("the record is %s; only one that is %s can be resumed", state, joinStates(resumable, " or "))
	}
	resumed, err := working(a, store, func(c *counted) ([]admin.Entry, error) { return admin.Resume(ctx, c, entries, dryRun) })
	summary := "Made %d of %s due. A running service makes the attempts.\n"
	if dryRun {
		summary = "Dry run: %d of %s would be made due.\n"
	}
	defer fmt.Fprintf(a.log, summary, len(resumed), records(len(entries)))
	return errors.Join(err, entryLayout.print(a, listedOf(resumed...)))
}
