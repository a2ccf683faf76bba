// Package orm uses GORM on a handle.
package orm

import (
	"context"
	"database/sql"
	"net/http"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/pgstore"
	"github.com/idemgen/idemgen/runtime/sqlhandle"
)

//go:generate go tool idemgen

// An Order is a row of the table orders.
type Order struct {
	ID     int64  `json:"id"`
	Item   string `json:"item"`
	Amount int64  `json:"amount"`
}

const creditLimit = 100

var errOverLimit = &idempotent.Problem{Status: http.StatusPaymentRequired, Code: "over-limit"}

// A Service takes orders.
type Service struct{ db *gorm.DB }

func open(pool *sql.DB) (*Service, *pgstore.SQLStore, error) {
	handle := sqlhandle.New(pool)
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: handle})) // was Conn: pool
	store := pgstore.NewSQL(handle)
	return &Service{db}, store, err
}

// Create places an order, and refuses it if that takes all orders over the credit limit.
//
//idempotent:scope=tenant tx=sql
func (s *Service) Create(ctx context.Context, order Order) (Order, error) {
	err := s.db.WithContext(ctx).Transaction(func(tx *gorm.DB) error { // a savepoint, inside a protected call
		return tx.Create(&order).Error
	})
	if err != nil {
		return Order{}, err
	}
	return order, checkLimit(s.db.WithContext(ctx))
}

func checkLimit(db *gorm.DB) error {
	var total int64
	err := db.Model(&Order{}).Select("sum(amount)").Scan(&total).Error
	if total > creditLimit {
		return errOverLimit
	}
	return err
}
