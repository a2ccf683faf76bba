package routers

import (
	"fmt"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/runtime/middleware"
)

// Chi routes to a generated handler and to one of its own.
func Chi(api *IdempotentService, idem *middleware.Middleware) http.Handler {
	r := chi.NewRouter()
	r.Use(auth.Middleware)
	r.Method(http.MethodPost, "/items/{item}/buy", api.BuyHandler())
	r.With(idem.Wrap).Post("/items/{item}/reserve", chiReserve)
	return r
}

func chiReserve(w http.ResponseWriter, r *http.Request) {
	id, err := reserve(r.Context(), chi.URLParam(r, "item"))
	if err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	fmt.Fprint(w, id)
}
