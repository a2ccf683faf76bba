package repository

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/idemgen/idemgen/e2e/howto/internal/try"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgxhandle"
)

const (
	schema = `CREATE TABLE wallets (id bigint PRIMARY KEY, owner text, balance bigint);
		CREATE TABLE transfers (id bigint GENERATED ALWAYS AS IDENTITY, source bigint, target bigint, amount bigint);
		INSERT INTO wallets VALUES (1, 'acme', 100), (2, 'globex', 0)`
	transfer = `{"from":1,"to":2,"amount":30}`
	childURL = "REPOSITORY_CHILD_DATABASE"
)

func TestMain(m *testing.M) {
	gin.SetMode(gin.TestMode)
	testserver.Main(m)
}

func start(t *testing.T, url string, wrap func(*Store) Wallets) *Server {
	ctx := t.Context()
	db, err := pgxhandle.Open(ctx, url) // was pgxpool.New
	try.Must(t, err)
	t.Cleanup(db.Pool().Close)
	s, err := NewServer(db, wrap(NewStore(db)))
	try.Must(t, err)
	t.Cleanup(func() { try.Must(t, s.Shutdown(context.Background())) })
	return s
}

func asItIs(s *Store) Wallets { return s }

func send(s *Server) int {
	r, w := httptest.NewRequest(http.MethodPost, "/transfers", strings.NewReader(transfer)), httptest.NewRecorder()
	r.Header = http.Header{"Authorization": {"Bearer acme-token"}, "Idempotency-Key": {"k"}, "Content-Type": {"application/json"}}
	s.ServeHTTP(w, r)
	return w.Code
}

func wantOneTransfer(db try.Database) {
	db.Want("SELECT source, target, amount FROM transfers", "(1,2,30)")
	db.Want("SELECT id, balance FROM wallets", "(1,70) (2,30)")
}

func TestDuplicatesMakeOneTransfer(t *testing.T) {
	db := try.Open(t, schema)
	s := start(t, db.URL, asItIs)
	var all sync.WaitGroup
	for range 20 {
		all.Go(func() { send(s) })
	}
	all.Wait()
	c := try.Serve(t, s).Key("k")
	c.Want("POST /transfers", transfer, "201 again").WantBody("1")
	c.As("globex").Want("POST /transfers", transfer, "403")
	c.As("nobody").Want("POST /transfers", transfer, "401 scope-missing")
	wantOneTransfer(db)
}

// A stalling store says when its own transaction has committed, and waits to be killed.
type stalling struct{ *Store }

func (s stalling) Move(ctx context.Context, t Transfer) (int64, error) {
	id, err := s.Store.Move(ctx, t)
	fmt.Println("committed:", err)
	_, _ = io.Copy(io.Discard, os.Stdin)
	return id, err
}

func TestKillAfterTheStoresCommitMakesOneTransfer(t *testing.T) {
	if url := os.Getenv(childURL); url != "" {
		send(start(t, url, func(s *Store) Wallets { return stalling{s} }))
		return
	}
	db := try.Open(t, schema)
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childURL+"="+db.URL)
	_, err := child.StdinPipe()
	try.Must(t, err)
	out, err := child.StdoutPipe()
	try.Must(t, err)
	try.Must(t, child.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	try.Must(t, child.Process.Kill())
	if _ = child.Wait(); line != "committed: <nil>\n" {
		t.Fatalf("the server said %q", line)
	}

	s := start(t, db.URL, asItIs)
	testserver.Eventually(t, "the retry to succeed", func() bool { return send(s) == http.StatusCreated })
	wantOneTransfer(db)
}

// A halfMoved store reads through the handle, and still writes through the pool.
type halfMoved struct{ *Store }

func (s halfMoved) Move(ctx context.Context, t Transfer) (int64, error) {
	return queries{s.pool.Pool()}.insertTransfer(ctx, t)
}

func TestCodeLeftOnThePoolFailsAndWritesNothing(t *testing.T) {
	db := try.Open(t, schema)
	s := start(t, db.URL, func(s *Store) Wallets { return halfMoved{s} })
	try.Serve(t, s).Key("k").Want("POST /transfers", transfer, "500")
	db.Want("SELECT count(*) FROM transfers", "(0)")
}
