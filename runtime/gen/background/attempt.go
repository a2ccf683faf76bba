package background

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/storage"
)

// An attempt is one at a record that is due.
type attempt struct {
	*runner
	method  *method
	due     storage.Due
	request []byte // as it is stored
}

func (a attempt) Decode(request reflect.Value) ([]byte, error) {
	if err := a.method.payload.Unmarshal(a.request, request); err != nil {
		return nil, fmt.Errorf("its stored request cannot be read: %w", err)
	}
	return a.due.View.Record.Hash, nil
}

// Enter returns a context in which the scope functions give the record's scope.
func (a attempt) Enter(ctx context.Context, request any) (_ context.Context, err error) {
	m, id := a.method, a.due.ID
	values := strings.Split(id.Scope[strings.Index(id.Scope, "/")+1:], ",")
	for i := range values {
		values[i], _ = url.PathUnescape(values[i]) // the comparison below finds any fault
	}
	if len(m.Scopes) == 0 {
		values = nil
	} else if len(values) != len(m.Scopes) {
		return nil, errors.New("its scope has other parts than the operation's")
	}
	if rebuild := a.config.ResumeContext; rebuild != nil {
		if ctx, err = rebuild(ctx, idempotent.Access{Operation: m.Name, ID: id, Scopes: slices.Clone(values), Request: request}); err != nil {
			return nil, fmt.Errorf("WithResumeContext: %w", err)
		}
	}
	for i, s := range m.Scopes {
		if s.Field == "" && err == nil {
			values[i], err = s.Value(ctx)
		}
	}
	if err != nil || idempotent.EncodeScope(m.Keyspace, values...) != id.Scope {
		return nil, errors.Join(errors.New("the context from WithResumeContext does not give the stored scope"), err)
	}
	return ctx, nil
}

func (a attempt) Make(c *engine.Call) engine.Reply {
	if a.method.Transactions == nil {
		return c.Leased(a.due.View, true)
	}
	return a.transact(c)
}
