package httpx

import (
	"context"
	"errors"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/idemgen/idemgen/internal/contract"
	"github.com/idemgen/idemgen/runtime/internal/problem"
)

const (
	unitsPerBody = 4                  // of the largest size
	units        = 128 * unitsPerBody // for decoded bodies, and as many for those that wait, as they were sent
	maxCost      = 2 * units          // of a body that is let in, alone; a cost is an estimate, and mostly too high
)

var errNoMemory = errors.New("too many large bodies are in progress; WithMaxRequestBytes sets the memory for them")

// Memory bounds what the decoded bodies of a wrapper's calls take together. A body
// can take a hundred times its size, and keeps that until its call ends.
type Memory struct {
	unit     int64 // a body that costs less is not counted, and never waits
	patience time.Duration
	waiting  atomic.Int64 // bytes

	used chan struct{} // holds the units that calls have
	turn chan struct{} // one caller collects units at a time, in order of arrival
}

// NewMemory is given the limit on a body's size, and how long a caller may wait.
func NewMemory(maxRequest int64, patience time.Duration) *Memory {
	unit := max(maxRequest, MaxContent) / unitsPerBody
	return &Memory{unit: unit, patience: patience, used: make(chan struct{}, units), turn: make(chan struct{}, 1)}
}

// A Share is what one call has of the [Memory]. The zero value is none.
type Share struct {
	release func()
	overdue *time.Timer
}

// Release ends the share.
func (s *Share) Release() {
	if s.release != nil {
		s.overdue.Stop()
		s.release()
	}
}

// Reserve waits until body may be decoded, and fills in s. A call that hangs loses
// its share some time after runTime.
func (m *Memory) Reserve(s *Share, r *http.Request, body []byte, c Cost, runTime time.Duration) *problem.Problem {
	if c.of(r.Header, body, m.unit/perByte+1) < m.unit {
		return nil
	}
	sent := int64(len(body))
	defer m.waiting.Add(-sent)
	if m.waiting.Add(sent)/m.unit > units {
		return problem.New(contract.Unavailable, errNoMemory)
	}
	ctx, cancel := context.WithTimeout(r.Context(), m.patience)
	defer cancel()
	if !put(ctx, m.turn) {
		return problem.New(contract.Unavailable, errNoMemory)
	}
	defer func() { <-m.turn }()
	cost := c.of(r.Header, body, math.MaxInt64) / m.unit
	if cost > maxCost {
		return problem.Saying(contract.TooLarge, errors.New("the body has too many values for the server's limit on the size of a request"))
	}
	got, need := int64(0), min(cost, units)
	for got < need && put(ctx, m.used) {
		got++
	}
	s.release = sync.OnceFunc(func() {
		for range got {
			<-m.used
		}
	})
	if s.overdue = time.AfterFunc(runTime+2*m.patience, s.release); got < need {
		return problem.New(contract.Unavailable, errNoMemory)
	}
	return nil
}

func put(ctx context.Context, places chan struct{}) bool {
	select {
	case places <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
