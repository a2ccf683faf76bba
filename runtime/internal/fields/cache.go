package fields

import (
	"reflect"
	"sync"
)

// A Cache holds what is worked out once for each type. The zero value is empty.
type Cache[V any] struct{ known sync.Map }

// Get returns the value for t. Callers that race may each call build, and all get one result.
func (c *Cache[V]) Get(t reflect.Type, build func(reflect.Type) V) V {
	found, ok := c.known.Load(t)
	if !ok {
		found, _ = c.known.LoadOrStore(t, build(t))
	}
	v, _ := found.(V)
	return v
}
