package start

import (
	"net/http"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// Routes returns the service's handler, and the wrapper to shut down.
func (s *Server) Routes(store idempotent.TxStore[pgx.Tx]) (http.Handler, *IdempotentServer, error) {
	api, err := NewIdempotentServer(s, store, ServerScopes{Tenant: auth.TenantID})
	if err != nil {
		return nil, nil, err
	}
	mux := http.NewServeMux()
	api.RegisterRoutes(mux)
	return auth.Middleware(mux), api, nil
}
