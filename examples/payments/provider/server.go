package provider

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
)

// A Server is the provider. Like a real one, it charges once for each key.
type Server struct {
	mu       sync.Mutex
	charges  []Charge
	byKey    map[string]Charge
	requests int
	stalled  chan struct{}
}

// TimeOutOnce makes the next request take the money and never answer. The
// channel is closed when the money is taken.
func (s *Server) TimeOutOnce() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stalled = make(chan struct{})
	return s.stalled
}

// Ledger returns the charges made, and how many requests it took.
func (s *Server) Ledger() ([]Charge, int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.charges), s.requests
}

// ServeHTTP makes a charge, or for GET lists those with the query's reference.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		charges, _ := s.Ledger()
		_ = json.NewEncoder(w).Encode(slices.DeleteFunc(charges, func(c Charge) bool { return c.Reference != r.FormValue("reference") }))
		return
	}
	var charge Charge
	body, err := io.ReadAll(r.Body)
	key := r.Header.Get("Idempotency-Key")
	if err != nil || json.Unmarshal(body, &charge) != nil || key == "" {
		http.Error(w, "send a charge and an Idempotency-Key", http.StatusBadRequest)
		return
	}
	charge, stalled := s.charge(key, charge)
	if stalled != nil {
		close(stalled)
		<-r.Context().Done()
		return
	}
	_ = json.NewEncoder(w).Encode(charge)
}

func (s *Server) charge(key string, charge Charge) (Charge, chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	if s.byKey == nil {
		s.byKey = map[string]Charge{}
	}
	if _, seen := s.byKey[key]; !seen {
		charge.ID = fmt.Sprintf("ch_%d", len(s.charges)+1)
		s.charges, s.byKey[key] = append(s.charges, charge), charge
	}
	stalled := s.stalled
	s.stalled = nil
	return s.byKey[key], stalled
}
