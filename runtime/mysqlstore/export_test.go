package mysqlstore

// Kept counts the sessions that are waiting for another use.
func (s *Store) Kept() int {
	s.kept.Lock()
	defer s.kept.Unlock()
	return len(s.kept.sessions)
}
