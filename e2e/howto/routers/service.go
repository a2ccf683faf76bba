// Package routers serves generated handlers, and applies the middleware, on chi,
// gin and echo.
package routers

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

//go:generate go tool idemgen

// A Purchase names its item in the path.
type Purchase struct {
	Item   string `path:"item"`
	Amount int64  `json:"amount"`
}

// A Service sells things.
type Service struct{}

// Buy returns the new order's ID.
//
//idempotent:scope=tenant status=201
func (*Service) Buy(ctx context.Context, tx pgx.Tx, req Purchase) (id int64, err error) {
	tenant, _ := auth.TenantID(ctx)
	err = tx.QueryRow(ctx, "INSERT INTO orders (tenant, item, amount) VALUES ($1, $2, $3) RETURNING id", tenant, req.Item, req.Amount).Scan(&id)
	return id, err
}

var errSoldOut = errors.New("sold out")

// reserve is the work of the routers' own handlers. It fails after it has written.
func reserve(ctx context.Context, item string) (int64, error) {
	tx, _ := idempotent.TxFrom[pgx.Tx](ctx)
	id, err := new(Service).Buy(ctx, tx, Purchase{Item: item, Amount: 5})
	if item == "saffron" {
		return 0, errSoldOut
	}
	return id, err
}
