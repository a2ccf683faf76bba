package sqlitestore

// CommitIsOpen reports whether finished transactions have left their commit to others.
func (s *Store) CommitIsOpen() bool { return s.open.Load() != nil }

// PretendWaiter counts a transaction as queued until leave is called.
func (s *Store) PretendWaiter() (leave func()) {
	s.waiting.Add(1)
	return func() { s.waiting.Add(-1) }
}
