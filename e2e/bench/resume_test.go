package bench_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/idemgen/idemgen/e2e/bench/jobs"
	"github.com/idemgen/idemgen/internal/testserver"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	victimStore = "IDEMGEN_BENCH_VICTIM" // the variable that makes this program a process to be killed
	victimLease = 5 * time.Second        // shorter than the default, which would only add waiting
)

// runVictim starts a job that never ends, and says so.
func runVictim(url string, number int) {
	store, _ := connect(url)
	panic(sendJob(newInstance(store, func(int) {
		fmt.Println()
		_, _ = io.Copy(io.Discard, os.Stdin) // until the benchmark has gone
		os.Exit(1)
	}, idempotent.WithLease(victimLease)).ResumeHandler(), number))
}

// killVictim kills a process as soon as it has started a job, when all of its lease is left.
func killVictim(b *testing.B, url string, number int) time.Time {
	cmd := exec.CommandContext(b.Context(), must(os.Executable()))
	cmd.Env, cmd.Stderr = append(cmd.Environ(), fmt.Sprintf("%s=%d %s", victimStore, number, url)), os.Stderr
	must(cmd.StdinPipe())
	out := must(cmd.StdoutPipe())
	check(b, cmd.Start())
	_, err := out.Read(make([]byte, 1))
	check(b, err)
	check(b, cmd.Process.Kill())
	defer func() { _ = cmd.Wait() }()
	return time.Now()
}

func BenchmarkResumeAfterKill(b *testing.B) {
	const kills = 5
	header := fmt.Sprintf("seconds from a kill until its work is resumed, with a lease of %v | least | median | most", victimLease)
	table(b, header, backends, func(b *testing.B, _ backend, url string) string {
		f := startFleet(b, kills, open(b, url))
		var killed []time.Time
		for number := range kills {
			killed = append(killed, killVictim(b, url, number))
			time.Sleep(time.Second / kills) // to fall at each point between two looks for work
		}
		var seconds []float64
		for _, at := range killed {
			f.let(b, 1)
			seconds = append(seconds, time.Since(at).Seconds())
		}
		f.finish(b)
		return fmt.Sprintf("%.1f | %.1f | %.1f", slices.Min(seconds), median(seconds), slices.Max(seconds))
	})
}

// share returns the numbers that belong to a round, out of n.
func share(n, round int) (from, to int) { return n * round / rounds, n * (round + 1) / rounds }

// BenchmarkResumeBacklog follows each round of resuming with one of first requests.
func BenchmarkResumeBacklog(b *testing.B) {
	const header = "three instances | abandoned records | resumed a second | first requests a second | ratio | in the first and last third | live heap in MiB: start, middle, end"
	table(b, header, backends, func(b *testing.B, on backend, url string) string {
		n, stores := on.scale(*records), storesFor(b, on, url)
		abandon(b, stores[0], n)
		f := startFleet(b, n, stores...)
		f.firstRate(b) // to warm up
		var resumed, firsts, heap []float64
		var seconds float64
		for round := range rounds {
			from, to := share(n, round)
			resumed = append(resumed, f.let(b, to-from))
			seconds += float64(to-from) / resumed[round]
			firsts, heap = append(firsts, f.firstRate(b)), append(heap, liveHeap())
		}
		f.finish(b)
		ratios := ratiosOf(resumed, firsts)
		return fmt.Sprintf("%d | %.0f | %.0f | %.2f | %.2f, %.2f | %.1f, %.1f, %.1f", n, float64(n)/seconds, median(firsts), median(ratios),
			median(ratios[:rounds/3]), median(ratios[rounds-rounds/3:]), heap[0], heap[rounds/2], heap[rounds-1])
	})
}

func BenchmarkResumeAsync(b *testing.B) {
	const header = "async=true on three instances | first requests a second, without it | 202s a second | ratio | completions a second | ratio"
	table(b, header, backends, func(b *testing.B, on backend, url string) string {
		n := on.scale(*records / 3)
		f := startFleet(b, n, storesFor(b, on, url)...)
		f.firstRate(b) // to warm up
		var firsts, accepted, completed []float64
		for round := range rounds {
			from, to := share(n, round)
			start := time.Now()
			// Only a 202 can come back, because the jobs are waiting for their turn.
			each(b, from, to, func(number int) error { return sendJob(f.async[number%instances], number) })
			accepted = append(accepted, float64(to-from)/time.Since(start).Seconds())
			completed = append(completed, f.let(b, to-from))
			firsts = append(firsts, f.firstRate(b))
		}
		f.finish(b)
		return fmt.Sprintf("%.0f | %.0f | %.2f | %.0f | %.2f", median(firsts),
			median(accepted), median(ratiosOf(accepted, firsts)), median(completed), median(ratiosOf(completed, firsts)))
	})
}

// BenchmarkResumeIdle counts on the wire, so that a driver's own pings count too.
func BenchmarkResumeIdle(b *testing.B) {
	header := fmt.Sprintf("an idle instance | round trips a second, with no records | with %d | ms for one look, with no records | with %[1]d", *records)
	table(b, header, []backend{onPostgres, onRedis}, func(b *testing.B, _ backend, url string) string {
		proxy, proxied := testserver.ProxyURL(b, url)
		store := open(b, url)
		stopLater(b, newInstance(open(b, proxied), func(int) { b.Error("a finished job ran again") }))
		measure := func() (trips, milliseconds float64) {
			time.Sleep(1500 * time.Millisecond) // until it has connected, and between two looks
			before, start := proxy.RoundTrips(), time.Now()
			time.Sleep(4 * time.Second)
			return float64(proxy.RoundTrips()-before) / time.Since(start).Seconds(), timeLook(b, store)
		}
		emptyTrips, emptyTime := measure()
		busy := newInstance(store, func(int) {})
		h := busy.ResumeHandler()
		each(b, 0, *records, func(number int) error { return sendJob(h, number) })
		check(b, busy.Shutdown(b.Context()))
		fullTrips, fullTime := measure()
		return fmt.Sprintf("%.1f | %.1f | %.2f | %.2f", emptyTrips, fullTrips, emptyTime, fullTime)
	})
}

func timeLook(b *testing.B, store jobStore) float64 {
	milliseconds := make([]float64, rounds)
	for i := range milliseconds {
		start := time.Now()
		must(store.Due(b.Context(), storage.DueQuery{Operations: []string{"jobs.Work.Resume", "jobs.Work.Async"}, Limit: 16, Reserve: time.Second}))
		milliseconds[i] = time.Since(start).Seconds() * 1000
	}
	return median(milliseconds)
}

// BenchmarkResumeCosts counts what does not depend on the machine's speed.
func BenchmarkResumeCosts(b *testing.B) {
	const header = "one instance | round trips for a resumed record | for a first request | allocations for a resumed record | for a first request"
	table(b, header, []backend{onPostgres, onRedis}, func(b *testing.B, _ backend, url string) string {
		const n = 2000
		abandon(b, open(b, url), n)
		proxy, proxied := testserver.ProxyURL(b, url)
		f := startFleet(b, n, open(b, proxied))
		count := func(do func()) (trips, allocations float64) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			sent := proxy.RoundTrips()
			do()
			runtime.ReadMemStats(&after)
			return float64(proxy.RoundTrips()-sent) / n, float64(after.Mallocs-before.Mallocs) / n
		}
		firstTrips, firstAllocations := count(func() { each(b, 0, n, func(int) error { return f.firstRequest() }) })
		trips, allocations := count(func() { f.let(b, n) })
		f.finish(b)
		return fmt.Sprintf("%.2f | %.2f | %.0f | %.0f", trips, firstTrips, allocations, firstAllocations)
	})
}

func BenchmarkResumeFirstRequest(b *testing.B) {
	job := jobs.Job{Note: strings.Repeat("Leave it at the door. ", 8)}
	for len(must(json.Marshal(job))) < 1000 {
		job.Lines = append(job.Lines, jobs.Line{ProductID: rand.Text(), Amount: 1999})
	}
	body := string(must(json.Marshal(job)))
	const header = "first requests of 1 KB: unknown=resume, relative to unknown=rerun | 1 caller | 16 callers"
	table(b, header, backends, func(b *testing.B, on backend, url string) string {
		var unserved atomic.Int64
		api := newInstance(open(b, url), func(int) { unserved.Add(-1) })
		stopLater(b, api)
		sending := func(name string, h http.Handler) rival {
			return rival{name, func() error {
				unserved.Add(1)
				return serve(h, rand.Text(), body, false)
			}}
		}
		var cells []string
		for _, callers := range []int{1, 16} {
			rates := compare(b, on.name+", 1 KB", callers, sending("unknown=rerun", api.RerunHandler()), sending("unknown=resume", api.ResumeHandler()))
			cells = append(cells, fmt.Sprintf("%.2f", median(ratiosOf(rates[1], rates[0]))))
		}
		if n := unserved.Load(); n != 0 {
			b.Errorf("there were %d more requests than effects", n)
		}
		return strings.Join(cells, " | ")
	})
}
