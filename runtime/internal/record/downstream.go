package record

import (
	"crypto/sha256"
	"fmt"

	"github.com/idemgen/idemgen/runtime/storage"
)

// DownstreamKey derives the key of one effect of a request, from the seed that its
// hash gives. Other systems remember these, so it must never change.
func DownstreamKey(id storage.ID, operation string, seed []byte, name string) string {
	u := sha256.Sum256(frame("idemgen downstream 1", id.Scope, id.Key, operation, string(seed), name))
	u[6], u[8] = u[6]&0x0f|0x80, u[8]&0x3f|0x80 // version 8, RFC 9562 variant
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:16])
}
