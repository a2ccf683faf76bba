package engine

// Engine returns the engine that runs c.
func (c *Call) Engine() *Engine { return c.engine }
