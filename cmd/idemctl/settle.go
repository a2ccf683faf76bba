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

type settleFlags struct {
	selection
	verdict
	caution
	all, partial bool
}

func (a *app) settle() *cobra.Command {
	var f settleFlags
	cmd := &cobra.Command{
		Use:   "settle [SCOPE KEY] --as completed|failed|release --reason TEXT",
		Short: "Say what became of calls that are unknown or partial",
		Long: `Say what became of calls whose outcome is unknown: the one at SCOPE KEY, those
that the filters match, or --all. A record whose owner is alive is refused.
A partial record, of a call that stopped after some steps, can be completed or
failed: name it, or add --partial to the filters or to --all.

  --as completed   the effect happened; retries are answered with --result
  --as failed      it did not, and must not; retries get --status and --code
  --as release     a retry may run the method again, after its finished steps

If the service seals its records, completed and failed need its keys in
` + sealingVariable + `: in base64 or hex, with commas between, the sealing one first.`,
		Example: `  idemctl settle acme pay-1 --as completed --result '{"id":7}' --reason "ticket 81"
  idemctl settle --operation mail.send --older-than 1h --as release --reason "outage" --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.checkChoice(cmd, args); err != nil {
				return err
			}
			p, err := f.plan(a.getenv(sealingVariable))
			if err != nil {
				return err
			}
			return a.withStore(cmd, func(ctx context.Context, store admin.Store) error {
				entries, err := working(a, store, func(c *counted) ([]admin.Entry, error) { return f.choose(ctx, c, args) })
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
	return cmd
}

func (f *settleFlags) checkChoice(cmd *cobra.Command, args []string) error {
	ways := slices.DeleteFunc([]bool{len(args) > 0, f.given(), f.all}, func(used bool) bool { return !used })
	switch {
	case len(ways) != 1:
		return errors.New("choose the records in one way: with SCOPE KEY, with filters such as --key-digest, or with --all")
	case f.partial && verdicts[f.as] == idempotent.StateRetryable:
		return errors.New("a retry can already finish a partial record; settle it as completed or failed")
	case len(args) > 0:
		return takes("SCOPE", "KEY")(cmd, args)
	}
	return f.check()
}

func (f *settleFlags) choose(ctx context.Context, store admin.Store, args []string) ([]admin.Entry, error) {
	if len(args) > 0 {
		r, err := admin.Show(ctx, store, idempotent.ID{Scope: args[0], Key: args[1]})
		if err == nil && r.State == idempotent.StateProcessing {
			err = errors.New("the call is still running: its owner's lease is live. If the owner has died, the record turns unknown when the lease ends")
		}
		return []admin.Entry{r.Entry}, err
	}
	f.States = []idempotent.State{idempotent.StateUnknown}
	if f.partial {
		f.States[0] = admin.Partial
	}
	entries, _, err := collect(ctx, store, f.Filter, 0)
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("no %s record matches", f.States[0])
	}
	return entries, err
}

// carryOut rehearses first, so that a fault in any record is found before one
// is changed.
func (a *app) carryOut(ctx context.Context, store admin.Store, entries []admin.Entry, p plan, c caution) error {
	apply := func(dryRun bool) ([]admin.Entry, error) {
		p.DryRun = dryRun
		return working(a, store, func(c *counted) ([]admin.Entry, error) { return p.apply(ctx, c, entries) })
	}
	if _, err := apply(true); err != nil {
		return fmt.Errorf("%w\nNothing was changed", err)
	}
	intent := fmt.Sprintf("%s would be settled. %s", records(len(entries)), p.consequence())
	if c.dryRun {
		defer fmt.Fprintln(a.log, "Dry run:", intent)
		return entryLayout.print(a, listedOf(entries...))
	}
	if !c.yes {
		if err := errors.Join(entryLayout.table(a.log, listedOf(entries...)), a.confirm(ctx, intent)); err != nil {
			return err
		}
	}
	settled, err := apply(false)
	for i := range settled {
		reread(ctx, store, &settled[i])
	}
	defer fmt.Fprintf(a.log, "Settled %d of %s.\n", len(settled), records(len(entries)))
	return errors.Join(err, entryLayout.print(a, listedOf(settled...)))
}

// reread brings e up to date for printing. If it cannot, e is settled all the same.
func reread(ctx context.Context, store admin.Store, e *admin.Entry) {
	if r, err := admin.Show(context.WithoutCancel(ctx), store, e.ID()); err == nil {
		*e = r.Entry
	}
}
