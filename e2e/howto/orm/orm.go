// Package orm uses sqlx and GORM inside a method's transaction.
package orm

import (
	"context"
	"database/sql"
	"net/http"

	"github.com/jmoiron/sqlx"
	"gorm.io/gorm"

	"github.com/idemgen/idemgen/runtime/idempotent"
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

// SqlxService works through sqlx.
type SqlxService struct{ db *sqlx.DB }

// Create places an order, unless that takes all orders over the credit limit.
//
//idempotent:scope=tenant
func (s *SqlxService) Create(ctx context.Context, sqlTx *sql.Tx, order Order) (Order, error) {
	tx := &sqlx.Tx{Tx: sqlTx, Mapper: s.db.Mapper}
	query, args, err := s.db.BindNamed("INSERT INTO orders (item, amount) VALUES (:item, :amount) RETURNING id, item, amount", order)
	if err != nil {
		return Order{}, err
	}
	if err := tx.GetContext(ctx, &order, query, args...); err != nil {
		return Order{}, err
	}

	var total int64
	if err = tx.GetContext(ctx, &total, "SELECT sum(amount) FROM orders"); total > creditLimit {
		return Order{}, errOverLimit
	}
	return order, err
}

// GormService works through GORM.
type GormService struct{ db *gorm.DB }

func inTx(ctx context.Context, db *gorm.DB, tx *sql.Tx) *gorm.DB {
	db = db.WithContext(ctx) // a copy, so the next line leaves the shared handle alone
	db.Statement.ConnPool = tx
	return db
}

// Create is [SqlxService.Create] on GORM.
//
//idempotent:scope=tenant
func (s *GormService) Create(ctx context.Context, tx *sql.Tx, order Order) (Order, error) {
	db := inTx(ctx, s.db, tx)
	if err := db.Create(&order).Error; err != nil {
		return Order{}, err
	}

	var total int64
	err := db.Model(&Order{}).Select("sum(amount)").Scan(&total).Error
	if total > creditLimit {
		return Order{}, errOverLimit
	}
	return order, err
}
