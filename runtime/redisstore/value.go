package redisstore

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/idemgen/idemgen/runtime/storage"
)

// A record is one string, with big-endian numbers. The script knows the offsets
// of the first part too.
//
//	 0  layout version     1 byte
//	 1  state              1 byte, its letter in states
//	 2  revision           8 bytes
//	10  owner              8 bytes
//	18  created, updated and expires, in Unix milliseconds, 8 bytes each
//	42  status             2 bytes
//	44  operation, label, hash and detail, each after its length in 4 bytes
//	    body               the rest
const (
	layoutVersion = 1
	tokenSize     = 8
	headSize      = 44
	partCount     = 4
)

var (
	order  = binary.BigEndian
	states = map[byte]storage.State{
		'p': storage.StateProcessing, 'c': storage.StateCompleted, 'f': storage.StateFailed,
		'r': storage.StateRetryable, 'q': storage.StateQueued, 'u': storage.StateUnknown,
	}
	errLayout = errors.New("the key holds something other than a record, or one from a newer release of idemgen")
)

func token(n int64) []byte { return order.AppendUint64(nil, uint64(n)) }

// encode leaves the times that the server sets at zero.
func encode(r *storage.Record) []byte {
	v := make([]byte, headSize, headSize+16+len(r.Operation)+len(r.Label)+len(r.Hash)+len(r.Detail)+len(r.Body))
	v[0] = layoutVersion
	for letter, state := range states {
		if state == r.State {
			v[1] = letter
		}
	}
	order.PutUint64(v[2:], uint64(r.Revision))
	order.PutUint64(v[10:], uint64(r.Owner))
	if !r.CreatedAt.IsZero() {
		order.PutUint64(v[18:], uint64(r.CreatedAt.UnixMilli()))
	}
	order.PutUint16(v[42:], uint16(r.Status))
	for _, part := range [][]byte{[]byte(r.Operation), []byte(r.Label), r.Hash, r.Detail} {
		v = append(order.AppendUint32(v, uint32(len(part))), part...)
	}
	return append(v, r.Body...)
}

func decode(value string) (*storage.Record, error) {
	v := []byte(value)
	if len(v) < headSize || v[0] != layoutVersion || states[v[1]] == "" {
		return nil, errLayout
	}
	var parts [partCount][]byte
	rest := v[headSize:]
	for i := range parts {
		if len(rest) < 4 || uint64(order.Uint32(rest)) > uint64(len(rest)-4) {
			return nil, errLayout
		}
		end := 4 + int(order.Uint32(rest))
		parts[i], rest = rest[4:end], rest[end:]
	}
	number := func(offset int) int64 { return int64(order.Uint64(v[offset:])) }
	return &storage.Record{
		State: states[v[1]], Revision: number(2), Owner: number(10), Status: int(order.Uint16(v[42:])),
		CreatedAt: time.UnixMilli(number(18)), UpdatedAt: time.UnixMilli(number(26)), ExpiresAt: time.UnixMilli(number(34)),
		Operation: string(parts[0]), Label: string(parts[1]), Hash: parts[2], Detail: parts[3], Body: rest,
	}, nil
}
