package gen

// Entries counts what the wrapper holds for keys in use.
func (w *Wrapper) Entries() int { return w.engine.KeysInUse() }
