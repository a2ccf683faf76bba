package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/spf13/cobra"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

type settleFlags struct {
	selection
	verdict
	caution
	all, partial, backlog bool
}

func (a *app) settle() *cobra.Command {
	var f settleFlags
	cmd := &cobra.Command{
		Use:   "settle [SCOPE KEY] --as completed|failed|release --reason TEXT",
		Short: "Say what became of calls that are unknown or partial",
		Example: `  idemctl settle acme pay-1 --as completed --result '{"id":7}' --reason "ticket 81"
  idemctl settle --operation mail.send --cause 5f0c1be7a9d2 --as release --reason "outage" --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.checkChoice(a, cmd, args, f.all); err != nil {
				return err
			}
			if f.partial && verdicts[f.as] == idempotent.StateRetryable {
				return errors.New("a retry can already finish a partial record; settle it as completed or failed")
			}
			p, err := f.plan(f.sealing)
			if err != nil {
				return err
			}
			return a.withStore(cmd, func(ctx context.Context, store admin.Store) error {
				entries, err := working(a, store, func(c *counted) ([]admin.Entry, error) { return f.choose(ctx, c, args, f.states()...) })
				if err != nil {
					return err
				}
				return a.carryOut(ctx, store, entries, p, f.caution)
			})
		},
	}
	f.selection.register(cmd)
	f.verdict.register(cmd)
	f.caution.register(cmd)
	cmd.Flags().BoolVar(&f.all, "all", false, "settle every unknown record")
	cmd.Flags().BoolVar(&f.partial, "partial", false, "make the filters or --all choose partial records, and not unknown ones")
	cmd.Flags().BoolVar(&f.backlog, "backlog", false, "make the filters or --all choose queued and resuming records, and not unknown ones")
	cmd.MarkFlagsMutuallyExclusive("partial", "backlog")
	return cmd
}

// states are those that the filters and --all choose from.
func (f *settleFlags) states() []idempotent.State {
	switch {
	case f.partial:
		return []idempotent.State{admin.Partial}
	case f.backlog:
		return []idempotent.State{idempotent.StateQueued, admin.Resuming}
	}
	return []idempotent.State{idempotent.StateUnknown}
}

// carryOut rehearses first, so that a fault in any record is found before one
// is changed. A record that the service has taken up meanwhile does not stop the
// others, or a backlog that is being worked on could never be settled.
func (a *app) carryOut(ctx context.Context, store admin.Store, entries []admin.Entry, p plan, c caution) error {
	apply := func(dryRun bool) ([]admin.Entry, error) {
		p.DryRun = dryRun
		return working(a, store, func(c *counted) ([]admin.Entry, error) { return p.apply(ctx, c, entries) })
	}
	ready, passedOver := apply(true)
	if passedOver != nil && (len(ready) == 0 || !onlyMovedOn(passedOver)) {
		return fmt.Errorf("%w\nNothing was changed", passedOver)
	}
	entries = ready
	intent := fmt.Sprintf("%s would be settled. %s", records(len(entries)), p.consequence(entries))
	if c.dryRun {
		defer fmt.Fprintln(a.log, "Dry run:", intent)
		return errors.Join(passedOver, entryLayout.print(a, listedOf(entries...)))
	}
	if !c.yes {
		if err := errors.Join(entryLayout.table(a.log, listedOf(entries...)), a.confirm(ctx, intent)); err != nil {
			return err
		}
	}
	settled, err := apply(false)
	if err := reread(ctx, store, settled, p.sealing); err != nil {
		defer fmt.Fprintln(a.log, "Some are shown as they were before, because they could not be read again:", printable(err.Error()))
	}
	defer fmt.Fprintf(a.log, "Settled %d of %s.\n", len(settled), records(len(entries)))
	return errors.Join(passedOver, err, entryLayout.print(a, listedOf(settled...)))
}

// onlyMovedOn reports whether every fault in err is a record that is no longer as it was listed.
func onlyMovedOn(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !onlyMovedOn(err) })
	}
	return errors.Is(err, idempotent.ErrNotUnknown) || errors.Is(err, admin.ErrChanged)
}

const readsAtOnce = 16

// reread brings entries up to date for printing. If it cannot, they are settled all the same.
func reread(ctx context.Context, store admin.Store, entries []admin.Entry, sealing []idempotent.Option) (first error) {
	for batch := range slices.Chunk(entries, readsAtOnce) {
		errs := make([]error, len(batch))
		var wg sync.WaitGroup
		for i, e := range batch {
			wg.Go(func() {
				var r admin.Record
				if r, errs[i] = admin.Show(context.WithoutCancel(ctx), store, e.ID(), sealing...); errs[i] == nil {
					batch[i] = r.Entry
				}
			})
		}
		wg.Wait()
		first = cmp.Or(first, cmp.Or(errs...))
	}
	return first
}
