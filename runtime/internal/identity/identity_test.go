package identity_test

import (
	"bytes"
	cryptorand "crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/identity"
	"github.com/idemgen/idemgen/runtime/internal/reqhash"
)

type (
	booking struct {
		Trace    string `header:"X-Trace"`
		Coupon   int    `idempotent:"-"`
		Quantity int

		Amount, Discount, Stamp int
		Note, Reference         string
		Start                   time.Time
		End                     *deadline
		Lines                   []line
		Extra                   any
		Patch                   json.RawMessage
	}
	line struct {
		SKU, ID string
		At      time.Time
		Count   int `idempotent:"-"`
		Total   int
	}
	// A deadline shows its zone in its JSON.
	deadline struct{ at time.Time }
)

func (d deadline) MarshalJSON() ([]byte, error) { return d.at.MarshalJSON() }

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// newBooking returns the request of that seed, with its times in zones of the other.
func newBooking(seed uint64, zones *rand.Rand) *booking {
	r := rand.New(rand.NewPCG(seed, 1))
	at := func() time.Time {
		return epoch.Add(time.Duration(r.IntN(48)-24) * time.Hour).In(time.FixedZone("", (zones.IntN(5)-2)*1800))
	}
	b := &booking{Coupon: r.IntN(3), Quantity: r.IntN(3), Note: strings.Repeat("N", r.IntN(3)*20)}
	for _, set := range []func(){
		func() { b.Start = at() },
		func() { b.End = &deadline{at()} },
		func() { b.Extra = map[string]any{"at": at(), "line": line{At: at()}} },
		func() { b.Patch = json.RawMessage("null") },
		func() { b.Reference = "given" },
		func() { b.Lines = append(b.Lines, line{SKU: "tea", At: at(), Count: r.IntN(3)}, line{}) },
	} {
		if r.IntN(2) == 0 {
			set()
		}
	}
	return b
}

// habits are what Validate methods do.
var habits = []func(b *booking, now time.Time){
	func(b *booking, _ time.Time) { b.Note = strings.ToLower(b.Note) },
	func(b *booking, _ time.Time) { b.Note = b.Note[:min(len(b.Note), 5)] },
	func(b *booking, _ time.Time) { b.Reference = cryptorand.Text() },
	func(b *booking, _ time.Time) { b.Patch, b.Start = nil, b.Start.UTC() },
	func(b *booking, _ time.Time) { b.Amount, b.Discount = 10*b.Quantity, b.Coupon },
	func(b *booking, now time.Time) { b.Stamp = int(now.Unix()) },
	func(b *booking, now time.Time) {
		if b.Start.Before(now) {
			b.Start = now
		}
	},
	func(b *booking, _ time.Time) {
		for i := range b.Lines {
			b.Lines[i].ID, b.Lines[i].Total = cryptorand.Text(), 10*b.Lines[i].Count
		}
	},
}

// A service has a random hash= list, secret and Validate method.
type service struct {
	plan    *reqhash.Plan
	secrets []identity.Secret
	habits  uint
}

func newService(t *testing.T, r *rand.Rand) service {
	s := service{habits: r.Uint() & r.Uint(), plan: planOf[booking](t, [][]string{nil, {"-Quantity"}}[r.IntN(2)]...)}
	if r.IntN(2) == 0 {
		s.secrets = []identity.Secret{identity.NewSecret([]byte("secret"))}
	}
	return s
}

func planOf[R any](t *testing.T, hash ...string) *reqhash.Plan {
	t.Helper()
	plan, err := reqhash.New(reflect.TypeFor[R](), reqhash.Spec{Names: []string{"book"}, Fields: hash})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func take[R any](t *testing.T, plan *reqhash.Plan, secrets []identity.Secret, request *R, validate func(*R)) *identity.Identity {
	t.Helper()
	id := &identity.Identity{Plan: plan, Secrets: secrets}
	t.Cleanup(id.Release)
	_, err := id.Take(reflect.ValueOf(request).Elem(), func(v reflect.Value) error {
		request, _ := reflect.TypeAssert[*R](v.Addr())
		validate(request)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func (s service) take(t *testing.T, b *booking, now time.Time) *identity.Identity {
	t.Helper()
	return take(t, s.plan, s.secrets, b, func(b *booking) {
		for i, habit := range habits {
			if s.habits&(1<<i) != 0 {
				habit(b, now)
			}
		}
	})
}

func forSeeds(t *testing.T, test func(s service, request func() *booking) error) {
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 2))
		if err := test(newService(t, r), func() *booking { return newBooking(seed, r) }); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func TestRetryHasTheSameDownstreamKeysWithOrWithoutARecord(t *testing.T) {
	forSeeds(t, func(s service, request func() *booking) error {
		again := request()
		again.Trace = "second attempt"
		first, retry := s.take(t, request(), epoch), s.take(t, again, epoch.Add(5*time.Hour))
		if !bytes.Equal(first.Seed(), retry.Seed()) {
			return fmt.Errorf("with no record, the seeds are %x and %x", first.Seed(), retry.Seed())
		}
		if retry.Continue(first.Stored(true)); !bytes.Equal(first.Seed(), retry.Seed()) {
			return fmt.Errorf("after a record, the seeds are %x and %x", first.Seed(), retry.Seed())
		}
		return nil
	})
}

func TestRetryMatchesItsRecord(t *testing.T) {
	forSeeds(t, func(s service, request func() *booking) error {
		first, retry := s.take(t, request(), epoch), s.take(t, request(), epoch.Add(time.Second))
		// Validate left this one as it was, so its record cannot show what the other fields held.
		inDoubt := request().Start.Equal(epoch)
		if same, err := retry.Matches(first.Stored(false)); !same && (err == nil || !inDoubt) {
			return fmt.Errorf("it does not match: %w", err)
		}
		return nil
	})
}

func TestRequestThatTheMethodSeesDifferentlyNeverMatches(t *testing.T) {
	const derives, derivesInLines = 1 << 4, 1 << 7
	forSeeds(t, func(s service, request func() *booking) error {
		s.habits |= derives
		stored := s.take(t, request(), epoch).Stored(false)
		for i, change := range []func(*booking){
			func(b *booking) { b.Quantity++ },
			func(b *booking) { b.Coupon++ },
			func(b *booking) { b.Extra = 1 },
			func(b *booking) {
				if b.Lines == nil || s.habits&derivesInLines == 0 {
					b.Lines = append(b.Lines, line{})
				}
				b.Lines[0].Count++
			},
		} {
			other := request()
			change(other)
			if same, _ := s.take(t, other, epoch).Matches(stored); same {
				return fmt.Errorf("change %d matches", i)
			}
		}
		return nil
	})
}

func TestTimeThatValidateTakesFromAnUnhashedFieldCounts(t *testing.T) {
	plan := planOf[booking](t, "-Quantity")
	days := func(b *booking) { b.Start = epoch.AddDate(0, 0, b.Quantity) }
	stored := take(t, plan, nil, &booking{Quantity: 1}, days).Stored(false)
	if same, err := take(t, plan, nil, &booking{Quantity: 2}, days).Matches(stored); same || err == nil {
		t.Errorf("got %v, %v", same, err)
	}
}

func TestUnhashedSecretLeavesNoTraceWithoutAHashSecret(t *testing.T) {
	type payment struct {
		Currency string
		Card     struct{ CVC string } `idempotent:"-"`
	}
	plan := planOf[payment](t)
	stored := func(cvc string, secrets ...identity.Secret) []byte {
		p := &payment{Currency: "eur"}
		p.Card.CVC = cvc
		id := take(t, plan, secrets, p, func(p *payment) { p.Currency = strings.ToUpper(p.Currency) })
		if same, err := id.Matches(id.Stored(false)); !same {
			t.Errorf("the request does not match itself: %v", err)
		}
		return id.Stored(false)
	}
	if !bytes.Equal(stored("123"), stored("456")) {
		t.Error("the stored hash depends on the secret")
	}
	if secret := identity.NewSecret([]byte("secret")); bytes.Equal(stored("123", secret), stored("456", secret)) {
		t.Error("with a hash secret, the check leaves the field out")
	}
}

func TestRetryThatOnlyValidateMakesEqualTakesTheRecordsKeys(t *testing.T) {
	plan, lower := planOf[booking](t), func(b *booking) { b.Note = strings.ToLower(b.Note) }
	for _, notes := range [][2]string{{"A", "a"}, {"a", "A"}} {
		first, retry := take(t, plan, nil, &booking{Note: notes[0]}, lower), take(t, plan, nil, &booking{Note: notes[1]}, lower)
		same, err := retry.Matches(first.Stored(true))
		if retry.Continue(first.Stored(true)); !same || !bytes.Equal(first.Seed(), retry.Seed()) {
			t.Errorf("%q: got %v, %v, and the seeds %x and %x", notes, same, err, first.Seed(), retry.Seed())
		}
	}
}

func TestRequestThatValidateMendsHasOneSeed(t *testing.T) {
	plan, mend := planOf[booking](t), func(b *booking) { b.Extra = cryptorand.Text() }
	first, retry := take(t, plan, nil, &booking{Extra: math.NaN()}, mend), take(t, plan, nil, &booking{Extra: math.NaN()}, mend)
	if !bytes.Equal(first.Seed(), retry.Seed()) {
		t.Errorf("the seeds are %x and %x", first.Seed(), retry.Seed())
	}
}

func TestValidateRunsOnceForARequestAndOnceForItsRetry(t *testing.T) {
	plan, calls := planOf[booking](t), 0
	fill := func(b *booking) { b.Reference, calls = cryptorand.Text(), calls+1 }
	stored := take(t, plan, nil, &booking{Trace: "t"}, fill).Stored(false)
	if same, err := take(t, plan, nil, &booking{Trace: "t"}, fill).Matches(stored); !same || calls != 2 {
		t.Errorf("got %v, %v after %d calls", same, err, calls)
	}
}

func TestDamagedHashIsAnError(t *testing.T) {
	secrets := []identity.Secret{identity.NewSecret([]byte("secret"))}
	id := take(t, planOf[booking](t), secrets, &booking{}, func(b *booking) { b.Amount++ })
	whole := id.Stored(true)
	damaged := [][]byte{append(bytes.Clone(whole), 0), append([]byte{3}, whole[1:]...)}
	for n := range whole {
		damaged = append(damaged, whole[:n])
	}
	for _, hash := range damaged {
		if same, err := id.Matches(hash); same || err == nil {
			t.Errorf("%x: got %v, %v", hash, same, err)
		}
	}
}
