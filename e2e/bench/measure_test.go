package bench_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/idemgen/idemgen/e2e/shop"
	"github.com/idemgen/idemgen/internal/testserver"
)

func TestMain(m *testing.M) {
	if number, url, ok := strings.Cut(os.Getenv(victimStore), " "); ok {
		runVictim(url, must(strconv.Atoi(number)))
	}
	testserver.Main(m)
}

const (
	rounds    = 21
	roundTime = 100 * time.Millisecond
)

// crowds are the numbers of callers at once.
var crowds = []int{1, 16, 64}

// A rival is one way to serve a request.
type rival struct {
	name string
	do   func() error
}

// compare runs the rivals in turns, so that the machine's moods hit them alike.
// It prints each one's median rate and its median ratio to the first, and
// returns the rates of each round.
func compare(b *testing.B, title string, callers int, rivals ...rival) [][]float64 {
	rates := make([][]float64, len(rivals))
	for round := -1; round < rounds; round++ { // the first only warms up
		for turn := range rivals {
			i := (turn + round + 1) % len(rivals)
			if r := rate(b, callers, rivals[i].do); round >= 0 {
				rates[i] = append(rates[i], r)
			}
		}
	}
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintf(out, "\n%s, %d at once\tper second\tratio\trange\n", title, callers)
	for i, r := range rivals {
		ratios := ratiosOf(rates[i], rates[0])
		fmt.Fprintf(out, "  %s\t%.0f\t%.2f\t%.2f-%.2f\n", r.name, median(rates[i]), median(ratios), slices.Min(ratios), slices.Max(ratios))
	}
	check(b, out.Flush())
	return rates
}

func ratiosOf(these, those []float64) []float64 {
	ratios := make([]float64, len(these))
	for i := range ratios {
		ratios[i] = these[i] / those[i]
	}
	return ratios
}

func rate(b *testing.B, callers int, do func() error) float64 {
	var done atomic.Int64
	var wg sync.WaitGroup
	start := time.Now()
	for range callers {
		wg.Go(func() {
			for time.Since(start) < roundTime {
				if err := do(); err != nil {
					b.Error(err)
					return
				}
				done.Add(1)
			}
		})
	}
	wg.Wait()
	if b.Failed() {
		b.FailNow()
	}
	return float64(done.Load()) / time.Since(start).Seconds()
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var signedIn = shop.WithTenant(context.Background(), "acme")

const orderJSON = `{"product_id":"book","amount":1999}`

// serve calls the handler directly, which leaves no HTTP cost to hide behind.
func serve(h http.Handler, key, body string, wantReplay bool) error {
	r := must(http.NewRequestWithContext(signedIn, http.MethodPost, "/orders", strings.NewReader(body)))
	r.Header["Idempotency-Key"] = []string{key}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	if w.Code/100 != 2 || (w.Header().Get("Idempotent-Replayed") != "") != wantReplay {
		return fmt.Errorf("got %d %v %.200s", w.Code, w.Header(), w.Body)
	}
	return nil
}

// first sends requests with new, random keys.
func first(name string, h http.Handler) rival {
	return rival{name, func() error { return serve(h, rand.Text(), orderJSON, false) }}
}

// seen sends n first requests, and returns their keys.
func seen(b *testing.B, h http.Handler, n int) []string {
	keys := make([]string, n)
	var wg sync.WaitGroup
	for part := range slices.Chunk(keys, n/8+1) {
		wg.Go(func() {
			for i := range part {
				part[i] = rand.Text()
				if err := serve(h, part[i], orderJSON, false); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
	return keys
}

// replays sends requests whose keys h has already seen.
func replays(b *testing.B, name string, h http.Handler) rival {
	keys := seen(b, h, 1000)
	var next atomic.Int64
	return rival{name, func() error { return serve(h, keys[next.Add(1)%int64(len(keys))], orderJSON, true) }}
}
