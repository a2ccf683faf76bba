package undo

import (
	"context"

	"github.com/idemgen/idemgen/e2e/howto/internal/auth"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

func wrap(svc *Service, store idempotent.Store, opts ...idempotent.Option) (*IdempotentService, error) {
	asTenant := idempotent.WithResumeContext(func(ctx context.Context, a idempotent.Access) (context.Context, error) {
		return auth.WithTenant(ctx, a.Scopes[0]), nil
	})
	return NewIdempotentService(svc, store, ServiceScopes{Tenant: auth.TenantID}, append(opts, asTenant)...)
}
