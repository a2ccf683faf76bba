package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/idemgen/idemgen/runtime/admin"
)

func (a *app) causes() *cobra.Command {
	var s selection
	cmd := &cobra.Command{
		Use:     "causes",
		Short:   "Group unresolved records by their last error",
		Example: "  idemctl causes --operation billing.pay",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := s.check(a); err != nil {
				return err
			}
			return a.withStore(cmd, func(ctx context.Context, store admin.Store) error { return a.printCauses(ctx, store, &s) })
		},
	}
	s.register(cmd)
	return cmd
}

func (a *app) printCauses(ctx context.Context, store admin.Store, s *selection) error {
	groups, err := working(a, store, func(c *counted) ([]admin.Group, error) { return admin.Causes(ctx, c, s.Filter, s.sealing...) })
	switch {
	case err != nil:
		return err
	case len(groups) == 0:
		fmt.Fprintf(a.log, "No record matches%s.\n", s.sealingHint())
	case slices.ContainsFunc(groups, func(g admin.Group) bool { return g.CauseID == "" }):
		defer fmt.Fprintf(a.log, "Sealed errors need the service's keys in %s.\n", sealingVariable)
	}
	return groupLayout.print(a, groups)
}

var groupLayout = layout[admin.Group]{"CAUSE RECORDS OPERATION STATE ATTEMPTS LATEST ERROR", func(g admin.Group) []string {
	return []string{cmp.Or(g.CauseID, "-"), strconv.Itoa(g.Records), g.Operation, string(g.State), strconv.Itoa(g.Attempts), g.Last.Format(time.RFC3339), g.Cause}
}}
