package gen_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/gen/background"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
)

type maskedCode string

func (maskedCode) MarshalText() ([]byte, error) { return []byte("***"), nil }

type transfer struct {
	Account string    `json:"-" path:"account"`
	Dry     *bool     `json:"-" query:"dry"`
	Device  string    `json:"-" header:"X-Device"`
	At      time.Time `json:"at"`
	Code    maskedCode
	Meta    any
	Derived []string `json:"-"`
}

func (r *transfer) Validate() error {
	r.Derived = append(r.Derived, "once")
	return nil
}

type seenTransfer struct {
	request transfer
	key     string
}

// resuming returns a method whose first attempt has an unknown outcome, and what its attempts saw.
func resuming(t *testing.T) (*gen.Method[transfer, int], chan seenTransfer) {
	w, seen := gen.NewWrapper(memstore.New()), make(chan seenTransfer, 10)
	m := gen.Leased(w, gen.Operation[transfer, int]{Name: "transfer", Background: background.New, Resume: true}, func(ctx context.Context, r transfer) (int, error) {
		if seen <- (seenTransfer{r, idempotent.DownstreamKey(ctx, "bank")}); len(seen) == 1 {
			return 0, errors.New("no answer")
		}
		return 1, nil
	})
	if err := w.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Shutdown(context.Background()) })
	return m, seen
}

func TestResumedAttemptSeesWhatTheFirstSaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, seen := resuming(t)
		r := httptest.NewRequest(http.MethodPost, "/?dry=false", strings.NewReader(`{"at":"2027-01-02T03:04:05+05:45","Code":"1234","Meta":[9007199254740993,{}]}`))
		r.SetPathValue("account", "a/1")
		r.Header = http.Header{"Idempotency-Key": {"k"}, "X-Device": {"phone"}}
		m.Handler().ServeHTTP(httptest.NewRecorder(), r)
		if time.Sleep(time.Minute); len(seen) != 2 {
			t.Fatalf("%d attempts", len(seen))
		}
		if first, second := <-seen, <-seen; !reflect.DeepEqual(first, second) || second.request.Code != "1234" || second.request.Device != "phone" {
			t.Errorf("first  %+v\nsecond %+v", first, second)
		}
	})
}

func TestUnstorableValueIsRefusedBeforeTheClaim(t *testing.T) {
	m, seen := resuming(t)
	_, err := m.Call(t.Context(), "k", transfer{Meta: maskedCode("1234")})
	if !errors.Is(err, idempotent.ErrRequestInvalid) || !strings.Contains(err.Error(), `"Meta": an any holds a gen_test.maskedCode`) {
		t.Errorf("got %v", err)
	}
	if status, err := m.Lookup(t.Context(), "k"); err != nil || status.State != idempotent.StateAbsent || len(seen) > 0 {
		t.Errorf("got %+v, %v after %d attempts", status, err, len(seen))
	}
}
