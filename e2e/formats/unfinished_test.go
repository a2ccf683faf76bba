package formats_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// An order has a field of each kind that a stored request keeps.
type order struct {
	Shop    string            `json:"-"       path:"shop"`
	Channel string            `json:"-"       header:"X-Channel"`
	Staff   bool              `json:"-"`
	Email   string            `json:"email"`
	Amount  int64             `json:"amount"`
	Weight  float64           `json:"weight"`
	Tip     *int              `json:"tip"`
	Due     time.Time         `json:"due"`
	Proof   []byte            `json:"proof"`
	Lines   []payment         `json:"lines"`
	Notes   map[string]string `json:"notes"`
	Extra   any               `json:"extra"`
}

// Validate changes the request, which gives its hash a second digest.
func (o *order) Validate() error {
	o.Email = strings.ToLower(o.Email)
	return nil
}

func newOrder(email string) order {
	return order{
		Shop: "café", Channel: "app", Staff: true, Email: email, Amount: -9007199254740993, Weight: 0.1, Tip: new(0),
		Due: time.Date(2030, 1, 2, 3, 4, 5, 6, time.FixedZone("NPT", 20700)), Proof: []byte{0, 255},
		Lines: []payment{{"INV-1", 5}, {}}, Notes: map[string]string{"gift": ""}, Extra: map[string]any{"a": []any{1.5, nil, "b"}},
	}
}

type orderOperation = gen.Operation[order, string]

// An unfinishedStory is a call whose client never came back.
type unfinishedStory struct {
	key   string
	since int
	op    orderOperation
	opts  []idempotent.Option
	ended []error // for each time that the client sent it

	shown      string // to an operator: attempts, whether the request is stored, and the start of the last error
	want       string // from the background; nothing if the record is held
	downstream string // as the first release gives it
}

var (
	errKilled   = errors.New("the process was killed")
	errTimedOut = errors.New("the provider timed out")
	errBusy     = &idempotent.Problem{Status: 429}
	private     = []idempotent.Option{idempotent.WithSealing(secret), idempotent.WithHashSecret(secret)}
)

var unfinished = []unfinishedStory{
	{key: "unresolved", since: 2, ended: []error{errBusy, errTimedOut}, shown: "2 false the provider timed out"},
	{key: "sealed unresolved", since: 2, opts: private, ended: []error{errBusy, errTimedOut}, shown: "2 false the provider timed out"},
	{
		key: "abandoned", since: 2, op: orderOperation{Background: background.New, Resume: true}, ended: []error{errKilled},
		shown: "1 true the attempt has stored no outcome", want: "charged then", downstream: "0f9b1e83-f7a5-881b-a7a3-cc4ac569d496",
	},
	{
		key: "sealed resuming", since: 2, op: orderOperation{Background: background.New, Resume: true}, opts: private, ended: []error{errTimedOut, errTimedOut},
		shown: "2 true the provider timed out", want: "charged then", downstream: "2f79fa1b-e651-8ce9-bcd2-9303cf3253ba",
	},
	{
		key: "queued", since: 2, op: orderOperation{Background: background.New, Async: true}, ended: []error{nil},
		shown: "0 true ", want: "charged now", downstream: "62a1392e-e6f0-8cc7-9a12-db29002cc790",
	},
}

type tenantKey struct{}

const tenant = "acme é/1,x"

// start runs an instance whose method charges in a step, and then calls end.
func (u unfinishedStory) start(t *testing.T, store idempotent.Store, when string, end func(context.Context, order) error, opts ...idempotent.Option) (*gen.Wrapper, *gen.Method[order, string]) {
	op := u.op
	op.Name, op.TTL = "orders."+strings.ReplaceAll(u.key, " ", "-"), century
	op.Scopes = []gen.Scope{{Name: "tenant", Value: func(ctx context.Context) (string, error) { return fmt.Sprint(ctx.Value(tenantKey{})), nil }}}
	wrapper := gen.NewWrapper(store, slices.Concat(u.opts, opts, []idempotent.Option{quiet,
		idempotent.WithResumeContext(func(ctx context.Context, a idempotent.Access) (context.Context, error) {
			return context.WithValue(ctx, tenantKey{}, a.Scopes[0]), nil
		}),
	})...)
	m := gen.Leased(wrapper, op, func(ctx context.Context, o order) (string, error) {
		charge, err := idempotent.Step(ctx, "charge", func(context.Context) (string, error) { return "charged " + when, nil })
		if err != nil {
			return "", err
		}
		return charge, end(ctx, o)
	})
	check(t, wrapper.Start())
	t.Cleanup(func() { _ = wrapper.Shutdown(context.Background()) })
	return wrapper, m
}

// leave makes the story's record.
func (u unfinishedStory) leave(t *testing.T, store idempotent.Store) {
	for _, ended := range u.ended {
		wrapper, m := u.start(t, store, "then", func(context.Context, order) error {
			if errors.Is(ended, errKilled) {
				runtime.Goexit() // which stores nothing, as a crash does
			}
			return ended
		}, idempotent.WithWorkers(0), idempotent.WithLease(5*time.Second))
		var wg sync.WaitGroup
		wg.Go(func() {
			_, _ = m.Call(context.WithValue(t.Context(), tenantKey{}, tenant), u.key, newOrder("Me@Example.com"))
		})
		wg.Wait()
		check(t, wrapper.Shutdown(t.Context()))
	}
}

func (u unfinishedStory) check(t *testing.T, store idempotent.Store) {
	ctx, id := context.WithValue(t.Context(), tenantKey{}, tenant), idempotent.ID{Scope: idempotent.EncodeScope("", tenant), Key: u.key}
	testserver.Eventually(t, "a lease that was just written to lapse", func() bool { return must(store.Get(ctx, id)).State() != idempotent.StateProcessing })
	r := must(admin.Show(ctx, store, id, u.opts...))
	if got := fmt.Sprint(r.Attempts, " ", r.HasRequest, " ", r.Error); !strings.HasPrefix(got, u.shown) {
		t.Errorf("an operator sees %q, want %q", got, u.shown)
	}

	var downstream []string
	wrapper, m := u.start(t, store, "now", func(ctx context.Context, got order) error {
		if want := newOrder("me@example.com"); !reflect.DeepEqual(got, want) {
			t.Errorf("the request came back as %#v, want %#v", got, want)
		}
		downstream = append(downstream, idempotent.DownstreamKey(ctx, "ship"))
		return nil
	})
	wantErr := idempotent.ErrOutcomeUnknown
	if u.want != "" {
		wantErr = nil
		testserver.Eventually(t, "the background", func() bool { return must(store.Get(ctx, id)).State() == idempotent.StateCompleted })
	}
	if got, err := m.Call(ctx, u.key, newOrder("Me@Example.com")); !errors.Is(err, wantErr) || got.Value != u.want || got.Replayed != (err == nil) {
		t.Errorf("a retry got %+v, %v; want %q, %v", got, err, u.want, wantErr)
	}
	if _, err := m.Call(ctx, u.key, newOrder("you@example.com")); !errors.Is(err, idempotent.ErrKeyReused) {
		t.Errorf("another request got %v", err)
	}
	check(t, wrapper.Shutdown(ctx))
	if got := strings.Join(downstream, " "); got != u.downstream {
		t.Errorf("the method ran with the downstream keys %q, want %q", got, u.downstream)
	}
}
