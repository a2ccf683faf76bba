//go:build unix

package chaos

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/idemgen/idemgen/internal/testserver"
)

// A fault does its harm, undoes it, and reports whether it hit anything.
type fault struct {
	name   string
	strike func(*rand.Rand) bool
}

// A lane is a set of faults that come one at a time. Those of two lanes overlap.
type lane []fault

func between(r *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(r.Int64N(int64(most-least)))
}

func (s *site) anyServer(r *rand.Rand) *process { return s.servers[r.IntN(len(s.servers))] }

func (s *site) kill() fault {
	return fault{"SIGKILL a server", func(r *rand.Rand) bool {
		p := s.anyServer(r)
		p.kill()
		p.start()
		p.usage()
		return true
	}}
}

// freeze outlasts a lease, and now and then a transaction's time limit too.
func (s *site) freeze() fault {
	return fault{"SIGSTOP a server", func(r *rand.Rand) bool {
		p, d := s.anyServer(r), between(r, Lease/2, 2*Lease)
		if r.IntN(8) == 0 {
			d += 2 * time.Second
		}
		p.signal(syscall.SIGSTOP)
		time.Sleep(d)
		p.signal(syscall.SIGCONT)
		return true
	}}
}

func (s *site) exhaust() fault {
	return fault{"exhaust a pool", func(r *rand.Rand) bool {
		return s.anyServer(r).order("/hog", between(r, Lease/2, 2*Lease))
	}}
}

func (s *site) restart() fault {
	return fault{"crash the store", func(*rand.Rand) bool {
		s.store.Crash()
		s.store.Start(s.t)
		return true
	}}
}

// restartInOutage replaces a server while the store is down. It has hit something
// if the server stayed to wait for the store.
func (s *site) restartInOutage() fault {
	return fault{"shut a server down while the store is down", func(r *rand.Rand) (stayed bool) {
		p := s.anyServer(r)
		s.store.Crash()
		wait := p.stop()
		select {
		case <-p.exited:
		case <-time.After(between(r, 2*time.Second, 3*time.Second)):
			stayed = true
		}
		s.store.Start(s.t)
		wait()
		p.start()
		p.usage()
		time.Sleep(Lease) // lets it get work, in case the fault is tried again
		return stayed
	}}
}

// partition outlasts the wrapper's resends, so that saves fail for good.
func (s *site) partition() fault {
	return fault{"cut off the store", func(r *rand.Rand) bool {
		s.wire.Filter(func([]byte) testserver.Fault { return testserver.CutBefore })
		time.Sleep(between(r, Lease/3, 3*Lease/2))
		s.wire.Filter(pass)
		return true
	}}
}

func pass([]byte) testserver.Fault { return testserver.Pass }

// tamper applies harm to the next few messages that contain one of marks.
func tamper(name string, p *testserver.Proxy, harm func() testserver.Fault, marks ...string) fault {
	return fault{name, func(r *rand.Rand) bool {
		var hits atomic.Int64
		want, done := 1+r.Int64N(8), make(chan struct{})
		p.Filter(func(sent []byte) testserver.Fault {
			for _, mark := range marks {
				if !bytes.Contains(sent, []byte(mark)) {
					continue
				}
				n := hits.Add(1)
				if n == want {
					close(done)
				}
				if n <= want {
					return harm()
				}
			}
			return testserver.Pass
		})
		defer p.Filter(pass)
		select {
		case <-done:
		case <-time.After(time.Second):
		}
		return hits.Load() > 0
	}}
}

func cutBefore() testserver.Fault { return testserver.CutBefore }
func cutAfter() testserver.Fault  { return testserver.CutAfter }

// deliverLate makes a write reach the store after its sender has given up on it.
func deliverLate() testserver.Fault {
	time.Sleep(storeTimeout + Lease)
	return testserver.Pass
}

// network returns the faults that leave every process alive.
func (s *site) network(kind string) lane {
	faults := lane{tamper("drop replies to clients", s.front, cutAfter, "POST /")}
	if s.wire == nil {
		return faults
	}
	// What shows in the messages that claim a key, and in those that commit. pgx
	// and Redis commit in the message that carries the finished record.
	claim, commit := []string{"processing"}, []string{"commit\x00", "completed"}
	switch kind {
	case "redis":
		claim, commit = []string{"\n\x01p"}, []string{"\n\x01c"}
	case "mysql": // a leased call's completion commits by itself
		claim, commit = []string{mysqlText("processing")}, []string{"\x03COMMIT", mysqlText("completed")}
	case "sql", "pq":
		faults = append(faults, tamper("lose a completion's reply", s.wire, cutAfter, "completed"))
		commit = []string{"commit\x00", "COMMIT\x00"}
	}
	return append(faults, s.partition(),
		tamper("cut before a commit", s.wire, cutBefore, commit...),
		tamper("cut after a commit", s.wire, cutAfter, commit...),
		tamper("lose a claim's reply", s.wire, cutAfter, claim...),
		tamper("deliver writes late", s.wire, deliverLate, append(commit, claim...)...))
}

// mysqlText is how the store sends text, in a statement or as an argument.
func mysqlText(text string) string { return hex.EncodeToString([]byte(text)) }

// groupFaults strike messages that several callers share. On PostgreSQL, those have an array of states.
func (s *site) groupFaults(kind string) lane {
	groups := []string{"processing\x00\x00\x00\nprocessing", "completed\x00\x00\x00\tcompleted"}
	if kind == "mysql" {
		groups = []string{") VALUES (X'", "revision=CASE revision"}
	}
	return lane{
		tamper("cut before a group's commit", s.wire, cutBefore, groups...),
		tamper("cut after a group's commit", s.wire, cutAfter, groups...),
		tamper("deliver a group late", s.wire, deliverLate, groups...),
	}
}

// everyFault returns all that can happen to the site.
func (s *site) everyFault(kind string) []lane {
	network := s.network(kind)
	if s.store != nil {
		network = append(network, s.restart())
	}
	return []lane{{s.kill(), s.freeze(), s.exhaust()}, network}
}
