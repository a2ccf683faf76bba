package main

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// refuseEmpty stops a script's unset variable from widening a filter to every
// record, or from choosing the default store.
func refuseEmpty(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if f.Value.String() == "" && f.Name != "prefix" {
			err = fmt.Errorf("--%s is empty", f.Name)
		}
	})
	return err
}

// takes checks that the arguments are the named ones, and that none is empty.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != len(names) || slices.Contains(args, "") {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

func complete(cmd *cobra.Command, flag string, values ...string) {
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// A caution is the flags of a command that cannot be undone.
type caution struct{ dryRun, yes bool }

func (c *caution) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "check and show what would happen, and change nothing")
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask for confirmation")
}

func (a *app) confirm(ctx context.Context, question string) error {
	fmt.Fprintf(a.log, "%s\nType yes to go ahead: ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(a.in).ReadString('\n') // no input is no consent
		answer <- line
	}()
	select {
	case line := <-answer:
		if strings.EqualFold(tidy(line), "yes") {
			return nil
		}
	case <-ctx.Done():
	}
	fmt.Fprintln(a.log)
	return errDeclined
}

// tidy removes what editors and shells put around a value.
func tidy(text string) string { return strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")) }
