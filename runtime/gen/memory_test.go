package gen_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/memstore"
	"github.com/idemgen/idemgen/runtime/middleware"
)

const maxBody = 1 << 20

// listOf returns an object of the largest size, whose member v lists item.
func listOf(item string) string {
	return `{"v":[` + strings.Repeat(item+",", (maxBody-7)/(len(item)+1)-1) + item + `]}`
}

func nestedIn(open, end string, depth int) string {
	return strings.Repeat(open, depth) + "0" + strings.Repeat(end, depth)
}

func manyMembers() string {
	var b strings.Builder
	for i := int64(0); b.Len() < maxBody-32; i++ {
		fmt.Fprintf(&b, `"%s":{},`, strconv.FormatInt(i, 36))
	}
	return `{"v":{` + b.String() + `"":{}}}`
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

type orderLine struct {
	SKU, Name, Note string
	Amount, Tax     int64
}

// decodingInto returns a generated handler, which calls work while it has the request.
func decodingInto[V any](t *testing.T, work func()) http.Handler {
	type request struct{ V V }
	return instance(t, memstore.New(), gen.Operation[request, request]{}, func(_ context.Context, req request) (request, error) {
		work()
		runtime.KeepAlive(req)
		return request{}, nil
	}).Handler()
}

func behindMiddleware(t *testing.T, work func()) http.Handler {
	m, err := middleware.New(memstore.New(), middleware.Config{Global: true}, quiet)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = m.Shutdown(context.Background()) })
	return m.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var v any
		_ = json.NewDecoder(r.Body).Decode(&v) // not every body is JSON
		work()
		runtime.KeepAlive(v)
		w.WriteHeader(http.StatusOK)
	}))
}

// capMemory ends the process if it has more than limit from the system before the
// test ends, as a container would. The collector is told of the cap, as by GOMEMLIMIT:
// on a busy machine it is otherwise too slow to give free memory back.
func capMemory(t *testing.T, limit uint64) {
	before := debug.SetMemoryLimit(int64(limit * 7 / 10))
	t.Cleanup(func() { debug.SetMemoryLimit(before) })
	debug.FreeOSMemory()
	stop, peak := make(chan struct{}), uint64(0)
	go func() {
		for sample := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}; ; {
			metrics.Read(sample)
			if peak = max(peak, sample[0].Value.Uint64()-sample[1].Value.Uint64()); peak > limit {
				panic(fmt.Sprintf("%s takes %d MB", t.Name(), peak/1e6))
			}
			select {
			case stop <- struct{}{}:
				return
			case <-time.After(time.Millisecond):
			}
		}
	}()
	t.Cleanup(func() { <-stop; t.Logf("the peak is %d MB", peak/1e6) })
}

// flood sends body under n keys at once, to a method that takes six seconds. It
// returns how many were served. The others must get 503, and must not have run.
func flood(t *testing.T, handler func(*testing.T, func()) http.Handler, n int, body string, headers ...string) int64 {
	var runs, served atomic.Int64
	synctest.Test(t, func(t *testing.T) {
		h := handler(t, func() { runs.Add(1); time.Sleep(6 * time.Second) })
		var wg sync.WaitGroup
		for i := range n {
			wg.Go(func() {
				if w := post(h, "/", body, append([]string{keyHeader, strconv.Itoa(i)}, headers...)...); w.Code == http.StatusOK {
					served.Add(1)
				} else {
					wantProblem(t, w, http.StatusServiceUnavailable, "unavailable", "")
				}
			})
		}
		wg.Wait()
	})
	if served.Load() == 0 || served.Load() != runs.Load() {
		t.Errorf("%d callers were served by %d runs", served.Load(), runs.Load())
	}
	return served.Load()
}

func TestWorstBodiesOf256CallersFitInAGigabyte(t *testing.T) {
	deep := listOf(nestedIn(`{"":`, "}", 9000))
	parts := strings.Repeat("--b\r\n\r\n\r\n", maxBody/9-1) + "--b--\r\n"
	for name, tt := range map[string]struct {
		handler func(*testing.T, func()) http.Handler
		body    string
		headers []string
	}{
		"nested objects as raw JSON": {decodingInto[json.RawMessage], deep, nil},
		"nested objects as any":      {decodingInto[any], deep, nil},
		"empty objects as any":       {decodingInto[any], listOf("{}"), nil},
		"a small deep list as any":   {decodingInto[any], `{"v":` + nestedIn("[", "]", 9990) + "}", nil},
		"members of a map":           {decodingInto[map[string]orderLine], manyMembers(), nil},
		"items of a slice":           {decodingInto[[]struct{ A, B, C orderLine }], listOf("{}"), nil},
		"middleware":                 {behindMiddleware, deep, nil},
		"middleware and gzip":        {behindMiddleware, zipped(deep), []string{"Content-Encoding", "gzip"}},
		"middleware and multipart":   {behindMiddleware, parts, []string{"Content-Type", "multipart/mixed; boundary=b"}},
	} {
		t.Run(name, func(t *testing.T) {
			capMemory(t, 1e9)
			t.Log(flood(t, tt.handler, 256, tt.body, tt.headers...), "were served")
		})
	}
}

func TestBodyThatAloneCouldFillTheMemoryIsRefused(t *testing.T) {
	capMemory(t, 1e9)
	h := decodingInto[[]struct{ Lines [32]orderLine }](t, func() { t.Error("the method ran") })
	wantProblem(t, post(h, "/", listOf("{}"), keyHeader, "k"), http.StatusRequestEntityTooLarge, "request-too-large", "too many values")
}

func TestRequestIsNotKeptAfterItsCall(t *testing.T) {
	for range 100 { // among many timers, the runtime is slow to drop one that is stopped
		defer time.AfterFunc(time.Second, func() {}).Stop()
	}
	m := leased(newRig(t), gen.Operation[*order, int]{}, func(context.Context, *order) (int, error) { return 1, nil })
	req := &order{Amount: 5}
	kept := weak.Make(req)
	if _, err := m.Call(t.Context(), "k", req); err != nil {
		t.Fatal(err)
	}
	if runtime.GC(); kept.Value() != nil {
		t.Error("the request is still in memory")
	}
}

func TestOrdinaryBodiesDoNotWaitForMemory(t *testing.T) {
	body := `{"v":[` + strings.Repeat(`{"sku":"A-1000","name":"green tea","amount":1250},`, 200) + `{}]}`
	for _, handler := range []func(*testing.T, func()) http.Handler{decodingInto[[]orderLine], behindMiddleware} {
		if served := flood(t, handler, 256, body); served != 256 {
			t.Errorf("%d of 256 bodies of %d bytes were served", served, len(body))
		}
	}
}

func TestOnlyLargeBodiesWaitForOneThatTakesAllTheMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var runs atomic.Int64
		takesAll, hung := `{"v":[null`+strings.Repeat(",null", 40_000)+"]}", make(chan struct{})
		defer close(hung)
		h := decodingInto[[]*[4096]byte](t, func() {
			if runs.Add(1) == 1 {
				<-hung
			}
		})
		go post(h, "/", takesAll, keyHeader, "hangs")
		synctest.Wait()
		wantProblem(t, post(h, "/", takesAll, keyHeader, "large"), http.StatusServiceUnavailable, "unavailable", "")
		wantBody(t, post(h, "/", `{"v":[null]}`, keyHeader, "small"), http.StatusOK, `{"V":null}`, false)
		time.Sleep(time.Minute) // past the method's timeout
		for _, replayed := range []bool{false, true} {
			wantBody(t, post(h, "/", takesAll, keyHeader, "large"), http.StatusOK, `{"V":null}`, replayed)
		}
		if runs.Load() != 3 {
			t.Errorf("%d runs", runs.Load())
		}
	})
}
