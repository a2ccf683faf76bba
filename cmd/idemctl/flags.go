package main

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idemgen/idemgen/runtime/admin"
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

// A selection is the flags that choose records.
type selection struct {
	admin.Filter
	flags *pflag.FlagSet
}

func (s *selection) register(cmd *cobra.Command) {
	s.flags = pflag.NewFlagSet("", pflag.ContinueOnError)
	s.flags.StringVar(&s.Operation, "operation", "", "only this operation")
	s.flags.StringVar(&s.Scope, "scope", "", "only this scope, as list prints it")
	s.flags.StringVar(&s.Key, "key", "", "only this key")
	s.flags.StringVar(&s.KeyDigest, "key-digest", "", "only the key with this key_digest, from a log line or span")
	s.flags.StringVar(&s.Label, "label", "", "only this label")
	s.flags.DurationVar(&s.OlderThan, "older-than", 0, "only records last written this long ago, such as 10m")
	cmd.Flags().AddFlagSet(s.flags)
}

func (s *selection) given() (given bool) {
	s.flags.VisitAll(func(f *pflag.Flag) { given = given || f.Changed })
	return given
}

func (s *selection) check() error {
	const digits = 12
	if s.KeyDigest != "" {
		s.KeyDigest = strings.ToLower(strings.TrimSpace(s.KeyDigest))
		if len(s.KeyDigest) != digits || strings.Trim(s.KeyDigest, "0123456789abcdef") != "" {
			return fmt.Errorf("--key-digest needs the %d hexadecimal digits of a log line's key_digest", digits)
		}
	}
	if s.OlderThan < 0 {
		return fmt.Errorf("--older-than is negative: %v", s.OlderThan)
	}
	return nil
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
