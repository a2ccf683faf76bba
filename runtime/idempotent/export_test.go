package idempotent

// Entries counts what the wrapper holds for keys in use.
func (w *Wrapper) Entries() int {
	w.flights.mu.Lock()
	defer w.flights.mu.Unlock()
	w.polls.mu.Lock()
	defer w.polls.mu.Unlock()
	return len(w.flights.byID) + len(w.polls.byID) + len(w.polls.attempts)
}
