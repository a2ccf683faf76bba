package bench_test

import (
	"database/sql"
	"fmt"
	"net/http"
	"testing"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/mysqlstore"
)

// mysqlRivals share one pool.
type mysqlRivals struct {
	db                                           *sql.DB
	unprotected, baseline, transactional, leased http.Handler
}

func openMySQL(b *testing.B, dsn string) mysqlRivals {
	db := must(sql.Open("mysql", dsn))
	b.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(16)
	db.SetMaxIdleConns(16)
	store := mysqlstore.New(db)
	check(b, store.Migrate(b.Context()))
	must(db.Exec(shop.MySQLSchema))
	must(db.Exec(shop.MySQLBaselineSchema))

	service := shop.SQL{MySQL: true}
	work := inSQLTransaction(db, service)
	transactional := must(shop.NewIdempotentSQL(service, store, shop.SQLScopes{Tenant: shop.Tenant}))
	leased := must(shop.NewIdempotentLeased(work, store, shop.LeasedScopes{Tenant: shop.Tenant}))
	stopLater(b, transactional)
	stopLater(b, leased)
	return mysqlRivals{db, shop.Unprotected(work), must(shop.ThreeCommitsOnMySQL(b.Context(), db, work)), transactional.CreateHandler(), leased.CreateHandler()}
}

func (m mysqlRivals) compareFirsts(b *testing.B, title string, callers int) {
	rates := compare(b, title, callers,
		first("unprotected", m.unprotected), first("transactional", m.transactional), first("leased", m.leased), first("three commits", m.baseline))
	fmt.Printf("  against three commits: transactional %.2f, leased %.2f\n", median(ratiosOf(rates[1], rates[3])), median(ratiosOf(rates[2], rates[3])))
}

func BenchmarkMySQL(b *testing.B) {
	server := testserver.StartMySQL(b, "innodb-log-file-size=256M")
	m := openMySQL(b, server.MySQLDatabase(b))
	for _, callers := range crowds {
		m.compareFirsts(b, "MySQL, first requests", callers)
	}
	rivals := []rival{replays(b, "three commits", m.baseline), replays(b, "transactional", m.transactional), replays(b, "leased", m.leased)}
	for _, callers := range []int{1, 64} {
		compare(b, "MySQL, replays", callers, rivals...)
	}
	// Without this parameter, the driver prepares, runs and closes each statement that has arguments.
	m = openMySQL(b, server.MySQLDatabase(b)+"?interpolateParams=true")
	for _, callers := range []int{1, 64} {
		m.compareFirsts(b, "MySQL with interpolateParams, first requests", callers)
	}
}

// BenchmarkLeasedOnMySQL is [BenchmarkLeased] for MySQL.
func BenchmarkLeasedOnMySQL(b *testing.B) {
	db := openMySQL(b, testserver.StartMySQL(b, "innodb-log-file-size=256M").MySQLDatabase(b)).db
	ours, theirs := leasedOn(b, mysqlstore.New(db), noWork).CreateHandler(), must(shop.ThreeCommitsOnMySQL(b.Context(), db, noWork))
	for _, callers := range []int{1, 64} {
		compare(b, "MySQL, leased with no work", callers, first("claim and update", theirs), first("leased", ours))
	}
}
