package sqlitestore

// Pool implements [storage.PooledTx].
func (t *tx) Pool() any { return t.store.DB() }
