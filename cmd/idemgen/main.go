package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/idemgen/idemgen/generator"
)

// The exit codes.
const (
	exitOK     = 0
	exitStale  = 1
	exitFailed = 2
)

//go:embed usage.txt
var usage string

func main() {
	if calledByGoVet(os.Args[1:]) {
		serveGoVet()
	}
	os.Exit(command{directive: goGenerateLine(), stdout: os.Stdout, stderr: os.Stderr}.run(context.Background(), os.Args[1:]))
}

// A command is the surroundings of one run.
type command struct {
	dir            string // "" for the working directory
	directive      string // the //go:generate line that started the run, if one did
	stdout, stderr io.Writer
}

func (c command) run(ctx context.Context, args []string) int {
	if len(args) > 0 && args[0] == "vet" {
		return c.vet(ctx, args[1:])
	}
	cfg := generator.Config{Dir: c.dir}
	flags := flag.NewFlagSet("idemgen", flag.ContinueOnError)
	flags.SetOutput(io.Discard) // usage.txt describes the flags
	check, showVersion := flags.Bool("check", false, ""), flags.Bool("version", false, "")
	flags.StringVar(&cfg.Tags, "tags", "", "")
	flags.StringVar(&cfg.SQLC, "sqlc", "", "")
	flags.StringVar(&cfg.SQLCEntry, "sqlc-entry", "", "")
	flags.StringVar(&cfg.SQLCEngine, "sqlc-engine", "", "")
	flags.BoolVar(&cfg.Accept, "accept", false, "")
	flags.BoolVar(&cfg.Client, "client", false, "")
	flags.StringVar(&cfg.OpenAPI, "openapi", "", "")
	err := flags.Parse(args)
	cfg.Patterns = flags.Args()
	switch {
	case errors.Is(err, flag.ErrHelp):
		show(c.stdout, strings.ReplaceAll(usage, "\r", ""))
		return exitOK
	case err != nil:
		return c.fail(fmt.Errorf("%w\n\tidemgen -h lists the flags", err))
	case slices.ContainsFunc(cfg.Patterns, func(p string) bool { return strings.HasPrefix(p, "-") }):
		return c.fail(errors.New("flags must come before the packages"))
	case cfg.Accept && (*check || c.directive != ""):
		return c.fail(errors.New("-accept takes a change once, so it goes neither with -check nor in a //go:generate line"))
	case *showVersion:
		show(c.stdout, version()+"\n")
		return exitOK
	}
	return c.generate(ctx, cfg, *check, args)
}

func (c command) generate(ctx context.Context, cfg generator.Config, check bool, args []string) int {
	plan, err := generator.Generate(ctx, cfg)
	if errors.Is(err, generator.ErrUnsafeChange) {
		err = fmt.Errorf("%w\nif there are none, or you give them up, run:\n\t%s", err, c.acceptCommand(args))
	}
	if err != nil {
		return c.fail(err)
	}
	for _, warning := range plan.Warnings {
		show(c.stderr, warning+"\n")
	}
	if check && plan.Stale() {
		show(c.stdout, plan.Diff())
		show(c.stderr, "generated files are out of date; run go generate\n")
		return exitStale
	}
	if err := plan.Apply(); err != nil {
		return c.fail(err)
	}
	show(c.stdout, plan.Summary())
	return exitOK
}

func (c command) fail(err error) int {
	show(c.stderr, err.Error()+"\n")
	return exitFailed
}

// show escapes control characters, which a file or its name could use to command
// the terminal.
func show(w io.Writer, text string) {
	var safe strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	_, _ = io.WriteString(w, safe.String()) // there is nowhere left to report a failure
}

func version() string {
	own, tools := "(unknown)", "(unknown)"
	if info, ok := debug.ReadBuildInfo(); ok {
		own = info.Main.Version
		for _, dep := range info.Deps {
			if dep.Path == "golang.org/x/tools" {
				tools = dep.Version
			}
		}
	}
	return fmt.Sprintf("idemgen %s, built with %s and golang.org/x/tools %s", own, runtime.Version(), tools)
}
