package group_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/idemgen/idemgen/runtime/internal/group"
	"github.com/idemgen/idemgen/runtime/storage"
)

// slowRecords has a record for every key.
type slowRecords struct {
	group.Records
	reads atomic.Int64
}

func (s *slowRecords) Read(_ context.Context, ids []storage.ID) (map[storage.ID]storage.View, error) {
	s.reads.Add(1)
	time.Sleep(time.Millisecond)
	found := map[storage.ID]storage.View{}
	for _, id := range ids {
		found[id] = storage.View{Record: &storage.Record{Hash: []byte("h"), Body: []byte("b"), Detail: []byte("d")}}
	}
	return found, nil
}

func TestReadersOfOneKeyShareNoMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		records, views := new(slowRecords), make([]storage.View, 8)
		front := group.NewFront(records, true)
		var wg sync.WaitGroup
		for i := range views {
			wg.Go(func() { views[i], _ = front.Read(t.Context(), storage.ID{Key: "k"}) })
		}
		wg.Wait()
		if n := records.reads.Load(); n != 3 {
			t.Errorf("there were %d reads; want two alone and one group", n)
		}
		for i, view := range views {
			r := view.Record
			if got := string(r.Hash) + string(r.Body) + string(r.Detail); got != "hbd" {
				t.Errorf("reader %d sees %q", i, got)
			}
			r.Hash[0], r.Body[0], r.Detail[0] = 0, 0, 0
		}
	})
}
