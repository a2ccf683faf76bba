package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// A selection is the flags that choose records.
type selection struct {
	admin.Filter
	flags   *pflag.FlagSet
	sealing []idempotent.Option // set by check
}

func (s *selection) register(cmd *cobra.Command) {
	s.flags = pflag.NewFlagSet("", pflag.ContinueOnError)
	s.flags.StringVar(&s.Operation, "operation", "", "only this operation")
	s.flags.StringVar(&s.Scope, "scope", "", "only this scope, as list prints it")
	s.flags.StringVar(&s.Key, "key", "", "only this key")
	s.flags.StringVar(&s.KeyDigest, "key-digest", "", "only the key with this key_digest, from a log line or span")
	s.flags.StringVar(&s.Label, "label", "", "only this label")
	s.flags.StringVar(&s.Cause, "cause", "", "only records with this `ID` of a cause, as causes prints it")
	s.flags.DurationVar(&s.OlderThan, "older-than", 0, "only records last written this long ago, such as 10m")
	cmd.Flags().AddFlagSet(s.flags)
}

func (s *selection) given() (given bool) {
	s.flags.VisitAll(func(f *pflag.Flag) { given = given || f.Changed })
	return given
}

// check also reads the sealing keys, with which errors are opened.
func (s *selection) check(a *app) (err error) {
	switch {
	case !tidyDigest(&s.KeyDigest):
		return fmt.Errorf("--key-digest needs the %d hexadecimal digits of a log line's key_digest", digestDigits)
	case !tidyDigest(&s.Cause):
		return fmt.Errorf("--cause needs the %d hexadecimal digits of an ID that idemctl causes prints", digestDigits)
	case s.OlderThan < 0:
		return fmt.Errorf("--older-than is negative: %v", s.OlderThan)
	}
	s.sealing, err = a.sealing()
	return err
}

const digestDigits = 12

// tidyDigest reports whether the flag is unset or well formed.
func tidyDigest(flag *string) bool {
	if *flag == "" {
		return true
	}
	*flag = strings.ToLower(strings.TrimSpace(*flag))
	return len(*flag) == digestDigits && strings.Trim(*flag, "0123456789abcdef") == ""
}

// checkChoice is check for a command that changes records.
func (s *selection) checkChoice(a *app, cmd *cobra.Command, args []string, all bool) error {
	ways := slices.DeleteFunc([]bool{len(args) > 0, s.given(), all}, func(used bool) bool { return !used })
	if len(ways) != 1 {
		return errors.New("choose the records in one way: with SCOPE KEY, with filters such as --key-digest, or with --all")
	}
	if len(args) > 0 {
		return errors.Join(takes("SCOPE", "KEY")(cmd, args), s.check(a))
	}
	return s.check(a)
}

// choose returns the record that args name, or else the matches in those states.
func (s *selection) choose(ctx context.Context, store admin.Store, args []string, states ...idempotent.State) ([]admin.Entry, error) {
	if len(args) > 0 {
		r, err := admin.Show(ctx, store, idempotent.ID{Scope: args[0], Key: args[1]}, s.sealing...)
		if err == nil && r.State == idempotent.StateProcessing {
			err = errors.New("the call is still running: its owner's lease is live. If the owner has died, the record turns unknown when the lease ends")
		}
		return []admin.Entry{r.Entry}, err
	}
	s.States = states
	entries, _, err := s.collect(ctx, store, 0)
	if err == nil && len(entries) == 0 {
		err = fmt.Errorf("no %s record matches%s", joinStates(states, " or "), s.sealingHint())
	}
	return entries, err
}

// collect returns the first limit matches, or all of them if limit is zero.
func (s *selection) collect(ctx context.Context, store admin.Store, limit int) (entries []admin.Entry, more bool, err error) {
	for e, err := range admin.List(ctx, store, s.Filter, s.sealing...) {
		if err != nil || limit > 0 && len(entries) == limit {
			return entries, true, err
		}
		entries = append(entries, e)
	}
	return entries, false, nil
}

func (s *selection) sealingHint() string {
	if s.Cause == "" {
		return ""
	}
	return "; if the service seals its records, --cause needs its keys in " + sealingVariable
}

func joinStates(states []idempotent.State, separator string) string {
	names := make([]string, len(states))
	for i, s := range states {
		names[i] = string(s)
	}
	return strings.Join(names, separator)
}
