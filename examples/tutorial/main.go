// Command tutorial is the service that the tutorial builds.
package main

import (
	"context"
	"log"
	"net/http"

	"github.com/idemgen/idemgen/runtime/sqlitestore"
)

const schema = "CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, product_id TEXT, amount INTEGER)"

// tenantID stands in for reading the signed-in tenant from the context.
func tenantID(context.Context) (string, error) { return "acme", nil }

func main() {
	store, err := sqlitestore.Open("orders.db")
	if err != nil {
		log.Fatal(err)
	}
	if _, err := store.DB().Exec(schema); err != nil {
		log.Fatal(err)
	}
	api, err := NewIdempotentService(&Service{}, store, ServiceScopes{Tenant: tenantID})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	api.RegisterRoutes(mux)
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", mux))
}
