package orm

import (
	"context"
	"database/sql"

	"github.com/jmoiron/sqlx"
	"gorm.io/gorm"
)

// Bound keeps its libraries on the pool, and binds them to each call's transaction.
type Bound struct {
	gorm *gorm.DB
	sqlx *sqlx.DB
}

func inTx(ctx context.Context, db *gorm.DB, tx *sql.Tx) *gorm.DB {
	db = db.WithContext(ctx) // a copy, so the next line leaves the shared one alone
	db.Statement.ConnPool = tx
	return db
}

// Gorm is [Service.Create].
//
//idempotent:scope=tenant
func (s *Bound) Gorm(ctx context.Context, tx *sql.Tx, order Order) (Order, error) {
	db := inTx(ctx, s.gorm, tx)
	if err := db.Transaction(func(db *gorm.DB) error { return db.Create(&order).Error }); err != nil {
		return Order{}, err
	}
	return order, checkLimit(db)
}

// Sqlx is [Service.Create] on sqlx.
//
//idempotent:scope=tenant
func (s *Bound) Sqlx(ctx context.Context, sqlTx *sql.Tx, order Order) (Order, error) {
	tx := &sqlx.Tx{Tx: sqlTx, Mapper: s.sqlx.Mapper}
	query, args, err := s.sqlx.BindNamed("INSERT INTO orders (item, amount) VALUES (:item, :amount) RETURNING id, item, amount", order)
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
