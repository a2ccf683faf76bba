package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/idemgen/idemgen/internal/testmethod"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/pgstore"
)

type effect struct{ Name string }

func TestGormOnOpenSQL(t *testing.T) {
	o := prepare(t, testserver.Postgres(t))
	store := pgstore.OpenSQL(openPool(t, o.url))
	db, err := gorm.Open(postgres.New(postgres.Config{Conn: store.DB()}))
	check(t, err)
	method := func(body func(*gorm.DB) error) testmethod.Method {
		return testmethod.Transactional(t, store, testmethod.Op{}, func(ctx context.Context, tx *sql.Tx) (string, error) {
			session := db.WithContext(ctx)
			session.Statement.ConnPool = tx
			return "ok", body(session)
		})
	}
	method(func(db *gorm.DB) error { return db.Create(&effect{"early"}).Commit().Error }).Want("k", "internal")
	m := method(func(db *gorm.DB) error {
		_ = db.Transaction(func(db *gorm.DB) error { return errors.Join(db.Create(&effect{"undone"}).Error, errRefusal) })
		return db.Create(&effect{"kept"}).Error
	})
	m.Want("k", "ok")
	m.Want("k", "ok again")
	var all []effect
	if check(t, db.Find(&all).Error); len(all) != 1 || all[0].Name != "kept" {
		t.Errorf("the effects are %v", all)
	}
}
