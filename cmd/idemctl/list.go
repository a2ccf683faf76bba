package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

var stateNames = []string{"processing", "queued", "resuming", "unknown", "partial", "completed", "failed", "retryable", "expired"}

type listFlags struct {
	selection
	states []string
	after  string
	limit  int
}

func (a *app) list() *cobra.Command {
	var f listFlags
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List records; with no filter, the unresolved ones",
		Example: `  idemctl list
  idemctl list --state unknown --key-digest 0da3174c441a
  idemctl list --scope acme --label INV-7 --json`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.resolve(a); err != nil {
				return err
			}
			return a.withStore(cmd, func(ctx context.Context, store admin.Store) error {
				return a.printPage(ctx, store, &f.selection, f.limit)
			})
		},
	}
	f.register(cmd)
	cmd.Flags().StringSliceVar(&f.states, "state", nil, "only these states: "+strings.Join(stateNames, ", "))
	cmd.Flags().IntVar(&f.limit, "limit", 100, "the most records to print, or 0 for all")
	cmd.Flags().StringVar(&f.after, "after", "", "continue from the `cursor` that the last page gave")
	complete(cmd, "state", stateNames...)
	return cmd
}

// resolve completes the filter from the other flags.
func (f *listFlags) resolve(a *app) (err error) {
	if f.limit < 0 {
		return errors.New("--limit is negative")
	}
	if len(f.states) == 0 && !f.given() {
		f.States = admin.Unresolved()
	}
	for _, given := range f.states {
		name := strings.ToLower(strings.TrimSpace(given))
		if !slices.Contains(stateNames, name) {
			return fmt.Errorf("--state %q is not one of %s", given, strings.Join(stateNames, ", "))
		}
		f.States = append(f.States, idempotent.State(name))
	}
	if f.after != "" {
		f.After, err = parseCursor(f.after)
	}
	return errors.Join(err, f.check(a))
}

func (a *app) printPage(ctx context.Context, store admin.Store, f *selection, limit int) error {
	var more bool
	entries, err := working(a, store, func(c *counted) (entries []admin.Entry, err error) {
		entries, more, err = f.collect(ctx, c, limit)
		return entries, err
	})
	if err == nil {
		err = entryLayout.print(a, listedOf(entries...))
	}
	switch {
	case err != nil:
	case more:
		fmt.Fprintf(a.log, "There are more. For the next page, add --after %s\n", cursor(entries[limit-1].ID()))
	case len(entries) == 0:
		fmt.Fprintf(a.log, "No record matches%s.\n", f.sealingHint())
	}
	return err
}

// cursor holds nothing that a shell would act on, because it is there to be pasted.
func cursor(id idempotent.ID) string {
	return url.QueryEscape(id.Scope) + "/" + url.QueryEscape(id.Key)
}

func parseCursor(text string) (id idempotent.ID, err error) {
	scope, key, ok := strings.Cut(tidy(text), "/")
	id.Scope, err = url.QueryUnescape(scope)
	if err == nil {
		id.Key, err = url.QueryUnescape(key)
	}
	if err != nil || !ok {
		return id, errors.New("--after needs the cursor that list printed below the last page")
	}
	return id, nil
}
