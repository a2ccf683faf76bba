// Package shop holds the annotated services that the end-to-end tests and the
// benchmarks run.
package shop

import (
	"context"
	"database/sql"
	"errors"
	"net/http"

	"github.com/jackc/pgx/v5"
)

//go:generate go tool idemgen

// The orders table, for each engine.
const (
	PostgresSchema = `CREATE TABLE IF NOT EXISTS orders (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, product_id text NOT NULL, amount bigint NOT NULL)`
	SQLiteSchema   = `CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, product_id TEXT NOT NULL, amount INTEGER NOT NULL)`
)

// InsertOrder is the business work of every service here.
const InsertOrder = `INSERT INTO orders (product_id, amount) VALUES ($1, $2) RETURNING id`

// CreateOrder is a request for an order.
type CreateOrder struct {
	ProductID string `json:"product_id"`
	Amount    int64  `json:"amount"`
}

// An Order is an order that was placed.
type Order struct {
	ID        int64  `json:"id"`
	ProductID string `json:"product_id"`
	Amount    int64  `json:"amount"`
}

type tenantKey struct{}

// WithTenant signs a caller in.
func WithTenant(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

// Tenant is the scope function.
func Tenant(ctx context.Context) (string, error) {
	tenant, ok := ctx.Value(tenantKey{}).(string)
	if !ok {
		return "", errors.New("not signed in")
	}
	return tenant, nil
}

// SignIn takes the X-Tenant header at its word.
func SignIn(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(WithTenant(r.Context(), r.Header.Get("X-Tenant"))))
	})
}

type row interface{ Scan(...any) error }

// A Hook runs after an order is written, if it is not nil.
type Hook func(context.Context) error

func (h Hook) after(ctx context.Context, req CreateOrder, row row) (Order, error) {
	o := Order{ProductID: req.ProductID, Amount: req.Amount}
	if err := row.Scan(&o.ID); err != nil || h == nil {
		return o, err
	}
	return o, h(ctx)
}

// Pgx is a transactional service on pgx.
type Pgx struct{ Hook }

// Create places an order.
//
//idempotent:scope=tenant hash=Amount,ProductID route="POST /orders" status=201
func (s Pgx) Create(ctx context.Context, tx pgx.Tx, req CreateOrder) (Order, error) {
	return s.after(ctx, req, tx.QueryRow(ctx, InsertOrder, req.ProductID, req.Amount))
}

// An Event is an order that carries its own key.
type Event struct {
	ID string `json:"id"`
	CreateOrder
}

// Consume places the order of an event.
//
//idempotent:scope=tenant keyfield=ID
func (s Pgx) Consume(ctx context.Context, tx pgx.Tx, e Event) (Order, error) {
	return s.after(ctx, e.CreateOrder, tx.QueryRow(ctx, InsertOrder, e.ProductID, e.Amount))
}

// SQL is a transactional service on database/sql.
type SQL struct {
	Hook
	MySQL bool // its SQL differs from that of PostgreSQL and SQLite
}

// A Querier is a *sql.DB or a *sql.Tx.
type Querier interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryRowContext(context.Context, string, ...any) *sql.Row
}

// Insert writes an order, and then runs the hook.
func (s SQL) Insert(ctx context.Context, db Querier, req CreateOrder) (Order, error) {
	if !s.MySQL {
		return s.after(ctx, req, db.QueryRowContext(ctx, InsertOrder, req.ProductID, req.Amount))
	}
	id, err := insertOnMySQL(ctx, db, req)
	if err == nil && s.Hook != nil {
		err = s.Hook(ctx)
	}
	return Order{ID: id, ProductID: req.ProductID, Amount: req.Amount}, err
}

// Create places an order.
//
//idempotent:scope=tenant hash=Amount,ProductID status=201
func (s SQL) Create(ctx context.Context, tx *sql.Tx, req CreateOrder) (Order, error) {
	return s.Insert(ctx, tx, req)
}

// Leased is a service with the bare annotation, whose work is any function.
type Leased func(context.Context, CreateOrder) (Order, error)

// Create places an order.
//
//idempotent:scope=tenant hash=Amount,ProductID
func (s Leased) Create(ctx context.Context, req CreateOrder) (Order, error) { return s(ctx, req) }

// Checkout is one piece of work under two policies for unknown outcomes.
type Checkout func(context.Context) (Order, error)

// Hold never runs again after a crash.
//
//idempotent:scope=global op=hold
func (c Checkout) Hold(ctx context.Context) (Order, error) { return c(ctx) }

// Rerun resumes after a crash.
//
//idempotent:scope=global op=rerun unknown=rerun
func (c Checkout) Rerun(ctx context.Context) (Order, error) { return c(ctx) }

// Echo returns what it is given.
type Echo struct{}

// Values holds results that are easy to mangle.
type Values struct {
	Items []int64 `json:"items"`
	Text  string  `json:"text,omitempty"`
	Nil   bool    `json:"nil,omitempty"`
}

// Echo returns req, or nil.
//
//idempotent:scope=tenant
func (Echo) Echo(_ context.Context, req *Values) (*Values, error) {
	if req.Nil {
		return nil, nil
	}
	return req, nil
}
