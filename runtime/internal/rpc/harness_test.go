package rpc_test

import (
	"context"
	"database/sql"
	"log/slog"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/idemgen/idemgen/internal/testproto"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/rpc"
	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

var quiet = idempotent.WithLogger(slog.New(slog.DiscardHandler))

// A rig is a service whose every run inserts a payment.
type rig struct {
	library
	protection
	t    *testing.T
	db   *sql.DB
	runs atomic.Int64
}

// each runs test under both libraries and both guarantees.
func each(t *testing.T, test func(t *testing.T, r *rig)) {
	for _, l := range libraries {
		t.Run(l.name+"/leased", func(t *testing.T) { test(t, newRig(t, l, false)) })
		t.Run(l.name+"/transactional", func(t *testing.T) { test(t, newRig(t, l, true)) })
	}
}

func newRig(t *testing.T, l library, transactional bool) *rig {
	store, err := sqlitestore.Open(filepath.Join(t.TempDir(), "payments.db"))
	must(t, err)
	t.Cleanup(func() { _ = store.Close() })
	must(t, store.Migrate(t.Context()))
	db := store.DB()
	_, err = db.Exec("CREATE TABLE payments (id INTEGER PRIMARY KEY)")
	must(t, err)
	return &rig{library: l, t: t, db: db, protection: protection{store, transactional, rpc.Config{Scope: tenant}, []idempotent.Option{quiet}}}
}

// paying returns a handler that inserts a payment, and then fails if after does.
func (r *rig) paying(after func(context.Context) error) handler {
	return func(ctx context.Context, _ proto.Message) (*pb.Receipt, error) {
		r.runs.Add(1)
		query := r.db.QueryRowContext
		if tx, ok := idempotent.TxFrom[*sql.Tx](ctx); ok {
			query = tx.QueryRowContext
		}
		paid := new(pb.Receipt_PaymentId)
		err := query(ctx, "INSERT INTO payments DEFAULT VALUES RETURNING id").Scan(&paid.PaymentId)
		if err == nil && after != nil {
			err = after(ctx)
		}
		return &pb.Receipt{Outcome: paid}, err
	}
}

func (r *rig) start(after func(context.Context) error) caller {
	return r.dial(r.t, r.serve(r.t, &r.protection, r.paying(after)), nil)
}

// want checks the runs, and the payments that are left of those that failed or not.
func (r *rig) want(succeeded, failed int64) {
	r.t.Helper()
	var rows int64
	must(r.t, r.db.QueryRow("SELECT count(*) FROM payments").Scan(&rows))
	wantRows := succeeded + failed
	if r.transactional {
		wantRows = succeeded
	}
	if runs := r.runs.Load(); runs != succeeded+failed || rows != wantRows {
		r.t.Errorf("%d runs left %d payments, want %d and %d", runs, rows, succeeded+failed, wantRows)
	}
}

func payment(key string) *pb.PayRequest {
	return &pb.PayRequest{RequestId: key, Amount: 5, Labels: map[string]string{"a": "1", "b": "2", "c": "3"}}
}

func wantPaid(t *testing.T, got reply, id int64, replayed bool) {
	t.Helper()
	if got.err != nil || got.receipt.GetPaymentId() != id || got.replayed() != replayed {
		t.Errorf("got %v, %v, replayed: %v; want payment %d, replayed: %v", got.receipt, got.err, got.replayed(), id, replayed)
	}
}

func wantError(t *testing.T, got reply, code codes.Code, text string, replayed bool) {
	t.Helper()
	if got.code() != code || !strings.Contains(got.status.GetMessage(), text) || got.replayed() != replayed {
		t.Errorf("got %v, replayed: %v; want %s saying %q, replayed: %v", got.err, got.replayed(), code, text, replayed)
	}
}
