package idempotent

import (
	"context"
	"fmt"
	"net/url"
	"strings"
)

// maxScopeLength keeps scope and key within what an index entry can hold.
const maxScopeLength = 1024

// EncodeScope returns the stored form of a keyspace, which may be empty, and
// the values of an operation's scopes, in their order in the annotation:
//
//	acme            scope=tenant
//	acme,42         scope=tenant,user
//	billing/acme    scope=tenant keyspace=billing
//	*               scope=global
//
// Each part is escaped with [url.PathEscape], which leaves UUIDs and numbers as
// they are.
func EncodeScope(keyspace string, values ...string) string {
	escaped := make([]string, 0, 4)
	for _, v := range values {
		escaped = append(escaped, url.PathEscape(v))
	}
	scope := strings.Join(escaped, ",")
	if len(values) == 0 {
		scope = "*"
	}
	if keyspace != "" {
		return url.PathEscape(keyspace) + "/" + scope
	}
	return scope
}

// scope returns the caller's encoded scope.
func (op *operation) scope(ctx context.Context) (string, *Problem) {
	values := make([]string, 0, 4)
	for _, s := range op.scopes {
		v, err := s.Value(ctx)
		if err != nil {
			return "", op.refusal(err, errScopeMissing.because(err))
		}
		if v == "" {
			return "", errScopeMissing.because(fmt.Errorf("scope %s is empty", s.Name))
		}
		values = append(values, v)
	}
	scope := EncodeScope(op.keyspace, values...)
	if len(scope) > maxScopeLength {
		return "", errScopeMissing.saying(fmt.Errorf("the caller's scope has %d bytes, and the limit is %d", len(scope), maxScopeLength))
	}
	return scope, nil
}
