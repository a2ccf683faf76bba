// Package auth stands in for a service's own authentication.
package auth

import (
	"context"
	"errors"
	"net/http"
)

var tenants = map[string]string{"Bearer acme-token": "acme", "Bearer globex-token": "globex"}

// Authenticate returns the tenant that r is signed in as, or "".
func Authenticate(r *http.Request) string { return tenants[r.Header.Get("Authorization")] }

type tenantKey struct{}

// WithTenant returns a context in which [TenantID] finds tenant.
func WithTenant(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

// TenantID returns the caller's tenant.
func TenantID(ctx context.Context) (string, error) {
	if tenant, _ := ctx.Value(tenantKey{}).(string); tenant != "" {
		return tenant, nil
	}
	return "", errors.New("not signed in")
}

// Middleware puts the caller's tenant in the request's context.
func Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(WithTenant(r.Context(), Authenticate(r))))
	})
}
