package engine_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/internal/engine"
	"github.com/idemgen/idemgen/runtime/internal/group"
	"github.com/idemgen/idemgen/runtime/memstore"
)

var modelSeeds = flag.Uint64("seeds", 3, "how many scenarios TestModel tries for each kind of method")

const modelLease = time.Second

// TestModel runs the core on a fake clock, with three callers, two processes and one key.
// It covers ten kinds of method, including resumed and async ones.
//
// It plays each seeded scenario once, to count the calls to the store. It then plays the
// scenario again with each of nine faults at each call, both alone and followed by a
// second fault. The faults are:
//
//   - the call fails, loses its reply, or fails and arrives later;
//   - an outage, a pause of the process or a crash begins, just before or just after the
//     call is applied.
//
// In every second scenario, the calls are sent in groups, and a fault hits the whole
// group.
//
// The test applies the rules of the chaos checker, and two more:
//
//   - Failed calls and lost replies alone never leave a key unknown.
//   - A wrapper that has shut down holds no goroutine and no entry.
//
// A failure prints the seed and every event.
func TestModel(t *testing.T) {
	for _, method := range modelMethods {
		t.Run(method.name, func(t *testing.T) {
			plays := 0
			for seed := range *modelSeeds {
				random := rand.New(rand.NewPCG(seed, 1))
				for call := range playModel(t, method, seed, nil) {
					for _, m := range mishaps {
						playModel(t, method, seed, map[int]mishap{call: m})
						playModel(t, method, seed, map[int]mishap{call: m, call + 1 + random.IntN(6): mishaps[random.IntN(len(mishaps))]})
						plays += 2
					}
				}
			}
			t.Logf("%d plays", plays)
		})
	}
}

// playModel returns how many calls the store got.
func playModel(t *testing.T, method modelMethod, seed uint64, plan map[int]mishap) (calls int) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{method: method, plan: plan, random: rand.New(rand.NewPCG(seed, 0)), store: memstore.WithTx(struct{}{}), start: time.Now(), shares: seed%2 == 1}
		if err := w.play(); err != nil {
			t.Fatalf("seed %d: %v\n%s", seed, err, strings.Join(w.trace, "\n"))
		}
		calls = w.calls
		time.Sleep(modelLease) // for the calls that only kept the senders busy
	})
	return calls
}

// A world is one play: the real state, and the model's account of it.
type world struct {
	method modelMethod
	plan   map[int]mishap // by the number of the call
	store  *memstore.TxStore[struct{}]
	start  time.Time
	shares bool // its processes send calls of the store in groups

	mu          sync.Mutex
	random      *rand.Rand
	script      []conduct // of the first runs; later ones succeed
	calls, runs int
	trace       []string
	effects     []modelEffect
	finals      []modelAnswer
	accepted    bool // a caller was told so
	mayDoubt    bool // something happened that excuses an unknown outcome
}

type modelAnswer struct {
	asked    int64 // the request's amount
	value    order
	declined string
}

// note adds to the trace that a failure prints. w.mu must be held.
func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%10.4fs ", time.Since(w.start).Seconds())+fmt.Sprintf(format, args...))
}

// nextCall gives each call a latency of its own, so that the seed decides their order.
func (w *world) nextCall(name string) (mishap, time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := w.plan[w.calls]
	w.calls++
	w.mayDoubt = w.mayDoubt || m != "" && m != callFails && m != replyLost
	w.note("%s %s", name, m)
	return m, time.Duration(1 + w.random.Int64N(int64(3*time.Millisecond)))
}

func (w *world) nextRun() (int, conduct) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := succeeds
	if w.runs < len(w.script) {
		c = w.script[w.runs]
	}
	w.runs++
	w.mayDoubt = w.mayDoubt || c == errs || c == panics
	w.note("run %d %s", w.runs, c)
	return w.runs, c
}

func (w *world) happen(effects ...modelEffect) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range effects {
		if e.key == "" || !slices.Contains(w.effects, e) {
			w.effects = append(w.effects, e)
			w.note("effect %+v", e)
		}
	}
}

func (w *world) effectsNamed(name string) []modelEffect {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(w.effects), func(e modelEffect) bool { return e.name != name })
}

// A modelProcess is a wrapper on a node.
type modelProcess struct {
	*node
	wrapper *gen.Wrapper
	engine  *engine.Engine
	method  *gen.Method[order, order]
}

func (w *world) newProcess(wait time.Duration) modelProcess {
	n := &node{world: w}
	if w.shares {
		n.groups = &group.Queue[*groupCall]{Send: n.sendGroup}
	}
	wrapper := gen.NewWrapper(n, idempotent.WithLease(modelLease), idempotent.WithSweepInterval(0), idempotent.WithLogger(slog.New(slog.DiscardHandler)))
	p := modelProcess{n, wrapper, engineOf(wrapper), w.method.wrap(wrapper, n, orderOp{Name: "pay", Timeout: 3 * modelLease, Wait: wait})}
	if err := wrapper.Start(); err != nil {
		panic(err)
	}
	return p
}

// call returns nil for a final answer, which it notes.
func (p modelProcess) call(amount int64) error {
	res, err := p.method.Call(context.Background(), "k", order{Amount: amount})
	if !p.alive() {
		return errMishap
	}
	p.world.mu.Lock()
	defer p.world.mu.Unlock()
	p.note("a caller with amount %d is told %+v, %v", amount, res, err)
	p.accepted = p.accepted || p.world.method.isAsync() && errors.Is(err, idempotent.ErrInProgress)
	a := modelAnswer{asked: amount, value: res.Value}
	if problem, ok := errors.AsType[*idempotent.Problem](err); ok {
		if problem.Code != "declined" {
			return err
		}
		a.declined = problem.Detail
	}
	p.finals = append(p.finals, a)
	return nil
}

func (w *world) play() error {
	w.script = []conduct{conducts[w.random.IntN(len(conducts))], conducts[w.random.IntN(len(conducts))]}
	processes := []modelProcess{w.newProcess(0), w.newProcess(time.Duration(w.random.IntN(2)) * modelLease / 50)}
	var callers sync.WaitGroup
	var starts [3]time.Duration
	amounts := [3]int64{1, 1, 1 + w.random.Int64N(2)}
	for i := range starts {
		starts[i] = time.Duration(w.random.Int64N(int64([]time.Duration{modelLease / 200, 2 * modelLease}[w.random.IntN(2)])))
	}
	for i, amount := range amounts {
		callers.Go(func() {
			time.Sleep(starts[i])
			for try := 0; try < 4 && processes[(i+try)%2].call(amount) != nil && !w.method.resumes(); try++ {
				time.Sleep(modelLease * 6 / 10)
			}
		})
	}
	callers.Wait()
	settle()
	for _, p := range processes {
		ctx, cancel := context.WithTimeout(context.Background(), 5*modelLease)
		err := p.wrapper.Shutdown(ctx)
		if cancel(); err != nil && p.alive() || p.engine.KeysInUse() > 0 {
			return fmt.Errorf("%d entries are left after the shutdown: %w", p.engine.KeysInUse(), err)
		}
	}
	settle()
	return errors.Join(w.audit(), w.verify())
}

// settle lets every stall, lease and late write run its course.
func settle() {
	time.Sleep(15 * modelLease)
	synctest.Wait()
}

// audit checks that the key ends once nothing goes wrong any more.
func (w *world) audit() (err error) {
	calls := w.calls
	defer func() { w.calls = calls }()
	w.plan, w.script = nil, nil
	p := w.newProcess(0)
	defer func() { _ = p.wrapper.Shutdown(context.Background()) }()
	if w.method.resumes() {
		settle()
		s, _ := p.method.Lookup(context.Background(), "k")
		w.mu.Lock()
		owed := w.accepted || len(w.effects) > 0
		w.mu.Unlock()
		switch {
		case s.State == idempotent.StateAbsent && !owed:
			return nil
		case s.State != idempotent.StateCompleted && s.State != idempotent.StateFailed && (!w.method.holds || s.State != idempotent.StateUnknown):
			return fmt.Errorf("with no retry, the key is left %s", s.State)
		}
	}
	if err = p.call(1); errors.Is(err, idempotent.ErrKeyReused) {
		err = p.call(2)
	}
	if errors.Is(err, idempotent.ErrOutcomeUnknown) && w.method.holds && w.mayDoubt {
		return nil
	}
	return err
}

// verify holds the play against the model: one key has one amount, one answer,
// and each effect once if that answer is a success.
func (w *world) verify() error {
	for _, name := range w.method.effects {
		effects := w.effectsNamed(name)
		if len(effects) > 1 {
			return fmt.Errorf("the effect happened twice: %+v", effects)
		}
		for _, a := range w.finals {
			switch paid := a.declined == ""; {
			case a != w.finals[0]:
				return fmt.Errorf("two final answers: %+v and %+v", w.finals[0], a)
			case paid != (len(effects) == 1), paid && (effects[0].amount != a.asked || a.value.Amount != a.asked):
				return fmt.Errorf("the answer %+v does not fit the effects %+v", a, effects)
			}
		}
	}
	return nil
}
