package pgstore

// Pool implements [storage.PooledTx].
func (t *tx) Pool() any {
	d, _ := t.database.driver.(*pgxDriver)
	return d.pool
}

// Pool implements [storage.PooledTx].
func (t *sqlTx) Pool() any {
	d, _ := t.database.driver.(*sqlDriver)
	return d.db
}
