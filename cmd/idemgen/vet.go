package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"golang.org/x/tools/go/analysis/unitchecker"

	"github.com/idemgen/idemgen/generator/analyzer"
)

var tagsFlag = regexp.MustCompile(`(?m)^--?tags[=\n](.*)`)

// calledByGoVet recognises the three ways in which go vet runs a -vettool.
func calledByGoVet(args []string) bool {
	return len(args) > 0 && (args[0] == "-V=full" || args[0] == "-flags" || strings.HasSuffix(args[len(args)-1], "vet.cfg"))
}

// serveGoVet does not return.
func serveGoVet() { unitchecker.Main(analyzer.New()) }

// vet leaves loading, caching and applying fixes to the go command.
func (c command) vet(ctx context.Context, args []string) int {
	self, err := os.Executable()
	if err != nil {
		return c.fail(err)
	}
	cmd := exec.CommandContext(ctx, "go", append([]string{"vet", "-vettool=" + self}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir, c.stdout, c.stderr
	// The transaction checks run the go command too, and go vet tells its tool no tags.
	if tags := tagsFlag.FindStringSubmatch(strings.Join(args, "\n")); tags != nil {
		flags, err := exec.CommandContext(ctx, "go", "env", "GOFLAGS").Output()
		if err != nil {
			return c.fail(err)
		}
		cmd.Env = append(cmd.Environ(), "GOFLAGS="+strings.TrimSpace(string(flags))+" -tags="+strings.ReplaceAll(tags[1], " ", ","))
	}
	err = cmd.Run()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode()
	} else if err != nil {
		return c.fail(err)
	}
	return exitOK
}
