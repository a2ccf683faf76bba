// Package libraries tests the handle under the libraries and drivers that services use.
// Its repositories know nothing of idemgen.
package libraries

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	entdialect "entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"
	"entgo.io/ent/dialect/sql/sqlgraph"
	"entgo.io/ent/schema/field"
	"github.com/jmoiron/sqlx"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/mysqldialect"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/schema"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/idemgen/idemgen/e2e/libraries/internal/myqueries"
	"github.com/idemgen/idemgen/e2e/libraries/internal/pgqueries"
)

type order struct {
	ID   int64 `bun:",pk,autoincrement"`
	Item string
}

// A repository adds an order in a transaction of its own. Before it commits, it calls
// check, whose error makes it roll back.
type repository func(ctx context.Context, item string, check func() error) error

// repositories open each library. The dialect is "postgres" or "mysql".
var repositories = map[string]func(db *sql.DB, dialect string) (repository, error){
	"GORM":                          onGorm(gorm.Config{}),
	"GORM with prepared statements": onGorm(gorm.Config{PrepareStmt: true}),
	"sqlx":                          onSqlx,
	"bun":                           onBun,
	"ent":                           onEnt,
	"sqlc":                          onSqlc,
}

func onGorm(config gorm.Config) func(*sql.DB, string) (repository, error) {
	return func(db *sql.DB, dialect string) (repository, error) {
		dialector, config := postgres.New(postgres.Config{Conn: db}), config
		if dialect == "mysql" {
			dialector = mysql.New(mysql.Config{Conn: db})
		}
		orm, err := gorm.Open(dialector, &config)
		return func(ctx context.Context, item string, check func() error) error {
			return orm.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
				return errors.Join(tx.Create(&order{Item: item}).Error, check())
			})
		}, err
	}
}

func onSqlx(db *sql.DB, dialect string) (repository, error) {
	x := sqlx.NewDb(db, dialect)
	return func(ctx context.Context, item string, check func() error) error {
		tx, err := x.BeginTxx(ctx, nil)
		if err != nil {
			return err
		}
		_, err = tx.NamedExec("INSERT INTO orders (item) VALUES (:item)", order{Item: item})
		return finish(tx, errors.Join(err, check()))
	}, nil
}

func onBun(db *sql.DB, dialect string) (repository, error) {
	orm := bun.NewDB(db, map[string]schema.Dialect{"postgres": pgdialect.New(), "mysql": mysqldialect.New()}[dialect])
	return func(ctx context.Context, item string, check func() error) error {
		return orm.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
			_, err := tx.NewInsert().Model(&order{Item: item}).Exec(ctx)
			return errors.Join(err, check())
		})
	}, nil
}

// onEnt calls ent as its generated client does, which would be thousands of lines.
func onEnt(db *sql.DB, dialect string) (repository, error) {
	client := entsql.OpenDB(dialect, db)
	return func(ctx context.Context, item string, check func() error) error {
		tx, err := client.Tx(ctx)
		if err != nil {
			return err
		}
		spec := sqlgraph.NewCreateSpec("orders", sqlgraph.NewFieldSpec("id", field.TypeInt))
		spec.SetField("item", field.TypeString, item)
		return finish(tx, errors.Join(sqlgraph.CreateNode(ctx, entTx{client, tx}, spec), check()))
	}, nil
}

// An entTx is a driver whose statements go to one transaction.
type entTx struct {
	entdialect.Driver
	tx entdialect.Tx
}

func (t entTx) Exec(ctx context.Context, query string, args, v any) error {
	return t.tx.Exec(ctx, query, args, v)
}

func (t entTx) Query(ctx context.Context, query string, args, v any) error {
	return t.tx.Query(ctx, query, args, v)
}

func onSqlc(db *sql.DB, dialect string) (repository, error) {
	return func(ctx context.Context, item string, check func() error) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		add := pgqueries.New(db).WithTx(tx).AddOrder
		if dialect == "mysql" {
			add = myqueries.New(db).WithTx(tx).AddOrder
		}
		return finish(tx, errors.Join(add(ctx, item), check()))
	}, nil
}

func finish(tx driver.Tx, err error) error {
	if err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
