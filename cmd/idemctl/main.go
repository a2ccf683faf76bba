// Command idemctl is the operator's tool for a store of idempotency records. It
// migrates the store, and counts, lists, groups, shows, settles, resumes, sweeps and
// erases its records. Run idemctl help for the details.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second signal ends the process at once
	a := &app{in: os.Stdin, out: os.Stdout, log: os.Stderr, getenv: os.Getenv}
	os.Exit(a.run(ctx, os.Args[1:]))
}

// An app is one run of the command. Results go to out, and all else to log.
type app struct {
	in       io.Reader
	out, log io.Writer
	getenv   func(string) string

	target target
	json   bool
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.command()
	root.SetArgs(args)
	root.SetOut(a.out)
	root.SetErr(a.log)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(a.log, "idemctl:", printableLines(redact(err.Error())))
		return 1
	}
	return 0
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use:           "idemctl",
		Short:         "Inspect and repair a store of idempotency records",
		Long:          help("idemctl"),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	flags := root.PersistentFlags()
	// The variable is not the flag's default, which help would print.
	flags.StringVar(&a.target.url, "store", "", "`URL` of the store (default $"+storeVariable+")")
	flags.StringVar(&a.target.schema, "schema", "", "PostgreSQL schema of the table (default: the search path)")
	flags.StringVar(&a.target.prefix, "prefix", defaultPrefix, "prefix of the Redis keys")
	flags.BoolVar(&a.json, "json", false, "print JSON, one object a line")
	root.PersistentPreRunE = a.prepare
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	for _, cmd := range []*cobra.Command{a.migrate(), a.stats(), a.list(), a.causes(), a.show(), a.settle(), a.resume(), a.sweep(), a.erase()} {
		cmd.Long, cmd.ValidArgsFunction = help(cmd.Name()), cobra.NoFileCompletions
		root.AddCommand(cmd)
	}
	return root
}

func (a *app) prepare(cmd *cobra.Command, _ []string) error {
	if err := refuseEmpty(cmd); err != nil {
		return err
	}
	a.target.url = cmp.Or(a.target.url, a.getenv(storeVariable))
	return nil
}

var errDeclined = errors.New("not confirmed, so nothing was changed; pass --yes to go ahead without being asked")
