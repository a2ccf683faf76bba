package sqlitestore

// Pool implements [idempotent.PooledTx].
func (t *tx) Pool() any { return t.store.DB() }
