package engine

// HasKey reports whether key is that of c, which may be nil, or of a call around it.
// A call that is over counts, since a goroutine of its method may still be working.
func (c *Call) HasKey(key string) bool {
	return c != nil && (key != "" && c.ID.Key == key || c.parent.HasKey(key))
}
