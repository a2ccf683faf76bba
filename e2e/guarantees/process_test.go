package guarantees_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testserver"
)

// A role is what a child process does.
type role struct {
	Site   site
	KillAt string // where it kills itself
	Steps  *stepRole
}

const roleVariable = "GUARANTEES_ROLE"

func TestMain(m *testing.M) { testserver.Main(m) }

// asChild plays the role that the parent gave this process, if it is a child.
// A child runs the same test as its parent, which must then return.
func asChild(t *testing.T) bool {
	text := os.Getenv(roleVariable)
	if text == "" {
		return false
	}
	var r role
	check(t, json.Unmarshal([]byte(text), &r))
	b := r.Site.open(t)
	if r.Steps != nil {
		t.Fatal("not killed: ", b.checkout(*r.Steps, r.reach))
	}
	server := httptest.NewServer(b.handler(func(context.Context) error {
		r.reach("method")
		time.Sleep(50 * time.Millisecond)
		return nil
	}))
	defer server.Close()
	fmt.Println(server.URL)
	_, _ = io.Copy(io.Discard, os.Stdin) // until the parent is done, or gone
	return true
}

func (r role) reach(point string) {
	if point == r.KillAt {
		_ = must(os.FindProcess(os.Getpid())).Kill()
		select {}
	}
}

func (r role) command(t *testing.T) *exec.Cmd {
	test, _, _ := strings.Cut(t.Name(), "/")
	cmd := exec.Command(os.Args[0], "-test.run=^"+test+"$")
	cmd.Env = append(os.Environ(), roleVariable+"="+string(must(json.Marshal(r))), "GORACE=atexit_sleep_ms=0")
	return cmd
}

// serve starts a server process, and returns its URL.
func (r role) serve(t *testing.T) string {
	cmd := r.command(t)
	cmd.Stderr = os.Stderr
	stdin, stdout := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = stdin.Close()
		if err := cmd.Wait(); err != nil && r.KillAt == "" {
			t.Errorf("the server process: %v", err)
		}
	})
	return strings.TrimSpace(must(bufio.NewReader(stdout).ReadString('\n')))
}

func TestTwoHundredDuplicatesOverTwoProcesses(t *testing.T) {
	if asChild(t) {
		return
	}
	eachSite(t, func(t *testing.T, s site) {
		b := s.open(t)
		urls := []string{role{Site: s}.serve(t), role{Site: s}.serve(t)}
		defer http.DefaultClient.CloseIdleConnections()
		answers := make([]response, 200)
		var wg sync.WaitGroup
		for i := range answers {
			wg.Go(func() { answers[i] = post(urls[i%2], "k") })
		}
		wg.Wait()

		stored, firsts := post(urls[0], "k"), 0
		for _, a := range answers {
			switch {
			case a.status == stored.status && a.body == stored.body && !a.replayed():
				firsts++
			case a.status == stored.status && a.body == stored.body, a.status == 409 && a.is("in-progress"):
			default:
				t.Errorf("got %+v; the stored response is %+v", a, stored)
			}
		}
		if b.wantOrders(1); firsts != 1 || stored.status/100 != 2 || !stored.replayed() {
			t.Fatalf("%d first answers; stored: %+v", firsts, stored)
		}
	})
}

func TestRetryRunsAtOnceAfterATransactionalCrash(t *testing.T) {
	if asChild(t) {
		return
	}
	for _, name := range []string{"pgx", "mysql", "sqlite"} {
		s := newSite(t, name)
		b := s.open(t)
		if a := post(role{Site: s, KillAt: "method"}.serve(t), "k"); a.err == nil {
			t.Fatalf("%s: a killed server answered %+v", name, a)
		}
		b.wantOrders(0)
		testserver.Eventually(t, "the server to see the connection close", func() bool { return s.SQLite != "" || !b.hasOpenTransaction() })
		if a := post(role{Site: s}.serve(t), "k"); a.status != 201 || a.replayed() {
			t.Fatalf("%s: the retry got %+v", name, a)
		}
		b.wantOrders(1)
	}
}

func (b *backend) hasOpenTransaction() (open bool) {
	query := `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND state LIKE 'idle in transaction%')`
	if b.MySQL != "" {
		query = `SELECT EXISTS (SELECT 1 FROM information_schema.innodb_trx)`
		time.Sleep(150 * time.Millisecond) // the server renews that table only if nobody has read it for 0.1 s
	}
	check(b.t, b.db.QueryRow(query).Scan(&open))
	return open
}
