// Package auth stands in for a service's real authentication.
package auth

import (
	"context"
	"errors"
	"net/http"
)

type tenantKey struct{}

// Middleware believes whatever user name the request gives, and takes it as the
// tenant. Replace it: whoever can claim a tenant can replay its responses.
func Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if tenant, _, ok := r.BasicAuth(); ok {
			r = r.WithContext(WithTenant(r.Context(), tenant))
		}
		next.ServeHTTP(w, r)
	})
}

// WithTenant returns a context in which [TenantID] finds tenant.
func WithTenant(ctx context.Context, tenant string) context.Context {
	return context.WithValue(ctx, tenantKey{}, tenant)
}

// TenantID returns the caller's tenant.
func TenantID(ctx context.Context) (string, error) {
	tenant, ok := ctx.Value(tenantKey{}).(string)
	if !ok {
		return "", errors.New("not signed in")
	}
	return tenant, nil
}
