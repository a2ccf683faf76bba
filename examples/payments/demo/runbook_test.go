package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/internal/testserver"
)

const repository = "../../.."

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// commands returns the shell blocks under the headings that start with each of steps.
func commands(t *testing.T, steps ...string) (script string) {
	page := read(t, filepath.Join(repository, "docs", "operations.md"))
	for _, step := range steps {
		_, section, _ := strings.Cut(page, "\n### "+step)
		section, _, _ = strings.Cut(section, "\n##")
		blocks := shellBlock.FindAllStringSubmatch(section, -1)
		if len(blocks) == 0 {
			t.Fatalf("the runbook has no commands under step %s", step)
		}
		for _, block := range blocks {
			script += block[1]
		}
	}
	return script
}

// hold returns a scene in which the provider is down until the service gives up.
func hold(t *testing.T) func(*demo, context.Context) error {
	return func(d *demo, ctx context.Context) error {
		down := httptest.NewServer(http.NotFoundHandler())
		defer down.Close()
		if err := d.service.start(ctx, "-provider", down.URL, "-max-resumes", "1"); err != nil {
			return err
		}
		conn, err := pgx.Connect(ctx, d.service.databaseURL)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		testserver.Eventually(t, "a held record", func() (held bool) {
			err := conn.QueryRow(ctx, "SELECT expires_at > now() + interval '1 year' FROM idempotency_records").Scan(&held)
			return err == nil && held
		})
		d.service.kill()
		return d.service.start(ctx)
	}
}

// retry sends the payment until it is no longer running, and then once more.
func (d *demo) retry(ctx context.Context) error {
	for strings.Contains(d.service.pay(ctx), "in-progress") {
		time.Sleep(50 * time.Millisecond)
	}
	fmt.Fprintln(d.out, d.service.pay(ctx))
	return ctx.Err()
}

// follow returns a scene in which an operator types the script, and says yes
// when asked.
func follow(t *testing.T, bin, script string) func(*demo, context.Context) error {
	return func(d *demo, ctx context.Context) error {
		d.awaitMetric(t, unknownGauge+"1")
		shell := exec.CommandContext(ctx, "sh", "-ec", script)
		shell.Env = append(os.Environ(), "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "no_proxy=127.0.0.1",
			"DATABASE_URL="+d.service.databaseURL, "PROVIDER_URL="+d.service.providerURL)
		shell.Stdin, shell.Stdout, shell.Stderr = strings.NewReader("yes\n"), d.out, d.out
		if err := shell.Run(); err != nil {
			return err
		}
		d.awaitMetric(t, unknownGauge+"0")
		return nil
	}
}

func TestRunbookSettlesAnUnknownPayment(t *testing.T) {
	testserver.Tool(t, "curl")
	testserver.Tool(t, "psql")
	bin := t.TempDir()
	if out, err := exec.Command("go", "-C", repository, "build", "-o", bin, "./cmd/idemctl").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for step, wants := range map[string][]string{
		"3a": {`201 Created (replayed) {"id":1,"charge_id":"ch_1"}`, "provider: 1 (it was asked 1 times)", "record:      1", "settled because"},
		"3b": {`201 Created (replayed) {"id":1,"charge_id":"ch_1"}`, "provider: 1 (it was asked 2 times)", "record:      1"},
		"3c": {"402 Payment Required (replayed)", `"code":"payment-cancelled"`, "(it was asked 1 times)", "record:      0", "settled because"},
	} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			err := run(&out, testserver.Postgres(t), (*demo).crash, hold(t), follow(t, bin, commands(t, "1", "2", step, "4")), (*demo).retry, (*demo).tally)
			if err != nil {
				t.Fatalf("%v:\n%s", err, &out)
			}
			wantAll(t, out.String(), append(wants, `[{"id":"ch_1","reference":"INV-7","amount":4200}]`, "Unresolved:              0")...)
		})
	}
}
