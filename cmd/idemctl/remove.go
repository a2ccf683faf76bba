package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/idemgen/idemgen/runtime/admin"
)

func (a *app) sweep() *cobra.Command {
	return &cobra.Command{
		Use:   "sweep",
		Short: "Delete expired records",
		Args:  takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withStore(cmd, func(ctx context.Context, store admin.Store) error {
				n, err := working(a, store, func(c *counted) (int, error) {
					return admin.Sweep(ctx, store, func(total int) { c.changed.Store(int64(total)) })
				})
				if a.json {
					return errors.Join(err, writeJSON(a.out, map[string]int{"deleted": n}))
				}
				fmt.Fprintf(a.out, "Deleted %s.\n", records(n))
				return err
			})
		},
	}
}

func (a *app) erase() *cobra.Command {
	var e admin.Erasure
	var c caution
	cmd := &cobra.Command{
		Use:     "erase SCOPE",
		Short:   "Delete the records of one scope",
		Example: "  idemctl erase acme --related --dry-run",
		Args:    takes("SCOPE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			e.Scope = args[0]
			return a.withStore(cmd, func(ctx context.Context, store admin.Store) error { return a.eraseScope(ctx, store, e, c) })
		},
	}
	cmd.Flags().BoolVar(&e.Related, "related", false, "also erase longer scopes and other keyspaces: for acme, both acme,42 and billing/acme")
	cmd.Flags().BoolVar(&e.Unknown, "unknown", false, "also erase unknown, resuming, partial and queued records")
	c.register(cmd)
	return cmd
}

var erasedLayout = layout[admin.Erased]{"SCOPE DELETE KEEP-RUNNING KEEP-UNKNOWN KEEP-PARTIAL KEEP-QUEUED", func(e admin.Erased) []string {
	return numbers(e.Scope, e.Deleted, e.Running, e.Unknown, e.Partial, e.Queued)
}}

func (a *app) eraseScope(ctx context.Context, store admin.Store, e admin.Erasure, c caution) error {
	erase := func(dryRun bool) ([]admin.Erased, error) {
		e.DryRun = dryRun
		return working(a, store, func(c *counted) ([]admin.Erased, error) { return admin.Erase(ctx, c, e) })
	}
	if !e.Related {
		fmt.Fprintln(a.log, "This covers the exact scope only. For longer scopes and other keyspaces, add --related.")
	}
	if c.dryRun || !c.yes {
		scopes, err := erase(true)
		if err != nil {
			return err
		}
		intent := records(total(scopes).Deleted) + " would be deleted. A retry of a deleted key runs again."
		if c.dryRun {
			defer fmt.Fprintln(a.log, "Dry run:", intent)
			return erasedLayout.print(a, scopes)
		}
		if err := errors.Join(erasedLayout.table(a.log, scopes), a.confirm(ctx, intent)); err != nil {
			return err
		}
	}
	scopes, err := erase(false)
	defer fmt.Fprintf(a.log, "Deleted %s.\n", records(total(scopes).Deleted))
	return errors.Join(err, erasedLayout.print(a, scopes), unfinished(total(scopes)))
}

func total(scopes []admin.Erased) (sum admin.Erased) {
	for _, s := range scopes {
		sum.Deleted, sum.Running, sum.Unknown = sum.Deleted+s.Deleted, sum.Running+s.Running, sum.Unknown+s.Unknown
		sum.Partial, sum.Queued = sum.Partial+s.Partial, sum.Queued+s.Queued
	}
	return sum
}

func unfinished(sum admin.Erased) (err error) {
	if sum.Running > 0 {
		err = fmt.Errorf("kept %s in use; erase again when the calls have ended", records(sum.Running))
	}
	if sum.Unknown > 0 {
		err = errors.Join(err, fmt.Errorf("kept %s whose outcome is unknown; settle first, or add --unknown", records(sum.Unknown)))
	}
	if sum.Queued > 0 {
		err = errors.Join(err, fmt.Errorf("kept %s in the queue; wait for the service, settle first, or add --unknown", records(sum.Queued)))
	}
	if sum.Partial > 0 {
		err = errors.Join(err, fmt.Errorf("kept %s with finished steps; settle first, or add --unknown", records(sum.Partial)))
	}
	return err
}
