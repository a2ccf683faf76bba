package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

const (
	// maxUnsaved is the backlog at which new claims stop, so that it is bounded
	// and nothing has to be dropped from it.
	maxUnsaved   = 4096
	saveFor      = 24 * time.Hour
	minSavePause = 20 * time.Millisecond
	maxSavePause = 500 * time.Millisecond
)

var errBacklog = errors.New("too many earlier writes are still waiting for the store")

// A saver keeps trying the writes that failed, so that an outage of the store
// loses no outcome. It tries one at a time, so they all back off together.
type saver struct {
	life context.Context // ends when a Shutdown runs out of time
	stop context.CancelFunc

	mu      sync.Mutex
	pending []*unsaved // the first is being tried
}

type unsaved struct {
	call      *Call
	save      func(context.Context) error
	isOutcome bool // and not the withdrawal of a claim
	giveUp    time.Time
}

// SaveLater hands a failed write to the saver. Outcomes go before withdrawals.
func (c *Call) SaveLater(isOutcome bool, save func(context.Context) error) {
	s, u := &c.engine.saver, &unsaved{c, save, isOutcome, time.Now().Add(saveFor)}
	s.mu.Lock()
	defer s.mu.Unlock()
	at := len(s.pending)
	if isOutcome {
		at = min(at, 1)
	}
	if s.pending = slices.Insert(s.pending, at, u); at == 0 {
		c.engine.running.Go(func() { s.run(u) })
	}
}

func (s *saver) run(u *unsaved) {
	for pause := minSavePause; u != nil; {
		err := s.life.Err()
		if err == nil {
			err = u.save(&u.call.detached)
		}
		again := err != nil && s.life.Err() == nil && time.Now().Before(u.giveUp)
		switch {
		case again:
			sleep(s.life, pause)
			pause = min(2*pause, maxSavePause)
		case err != nil:
			u.call.log(slog.LevelError, "gave up writing to the store; the record may end as unknown", err)
		default:
			pause = minSavePause
		}
		u = s.next(again)
	}
}

// next removes the first write, or sends it to the back so that one which can
// never succeed holds up no other.
func (s *saver) next(again bool) *unsaved {
	s.mu.Lock()
	defer s.mu.Unlock()
	if again {
		s.pending = append(s.pending, s.pending[0])
	}
	if s.pending[0], s.pending = nil, s.pending[1:]; len(s.pending) == 0 {
		return nil
	}
	return s.pending[0]
}

func (s *saver) isFull() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.pending) >= maxUnsaved
}

func (s *saver) holds(id storage.ID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.pending, func(u *unsaved) bool { return u.call.ID == id })
}

// abandon stops the saver, and returns the error for what is left.
func (s *saver) abandon() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	outcomes := 0
	for _, u := range s.pending {
		if u.isOutcome {
			outcomes++
		}
	}
	if len(s.pending) == 0 {
		return errors.New("methods are still running")
	}
	return fmt.Errorf("%d outcomes were not stored and %d unused claims not withdrawn, so their keys may become unknown", outcomes, len(s.pending)-outcomes)
}
