package gen_test

import (
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// The versions of one request, each with a member more, and reordered or renamed in Go.
type (
	edit1 struct {
		A int `json:"a"`
		B int `json:"b"`
	}
	edit2 struct {
		C       int `json:"c"`
		B       int `json:"b"`
		Renamed int `json:"a"`
	}
	edit3 struct {
		edit1
		D int `json:"d"`
		C int `json:"c"`
	}
)

// A release is one version of the service, with the lock that its history gives it.
type release struct {
	handler http.Handler
	members []string
	list    []string // as in the lock
	lenient bool
}

func (r release) hashes(member string) bool { return slices.Contains(r.list, member) }

func newRelease[R any](d *deployment, random *rand.Rand, history []release) (r release) {
	op, hashAll := gen.Operation[R, int]{}, random.IntN(2) == 0
	for _, f := range reflect.VisibleFields(reflect.TypeFor[R]()) {
		switch name := f.Tag.Get("json"); {
		case f.Anonymous:
			continue
		case hashAll || name == "a" || random.IntN(2) == 0:
			op.Hash, r.list = append(op.Hash, f.Name), append(r.list, name)
		default:
			op.Hash, r.list = append(op.Hash, "-"+f.Name), append(r.list, "-"+name)
		}
		r.members = append(r.members, f.Tag.Get("json"))
	}
	if hashAll {
		op.Hash = nil
	}
	for _, earlier := range history {
		op.Earlier = append(op.Earlier, earlier.list)
	}
	var opts []idempotent.Option
	if r.lenient = random.IntN(2) == 0; r.lenient {
		opts = append(opts, idempotent.AllowUnknownFields())
	}
	r.handler = version(d, op, opts...)
	return r
}

func TestRetriesSurviveRandomHarmlessEdits(t *testing.T) {
	answers := map[int]int{}
	for seed := range uint64(300) {
		random, d := rand.New(rand.NewPCG(seed, 13)), newDeployment(t)
		var history []release
		for shape := 0; len(history) < 4; shape = min(shape+random.IntN(2), 2) {
			next := []func(*deployment, *rand.Rand, []release) release{newRelease[edit1], newRelease[edit2], newRelease[edit3]}[shape]
			history = append(history, next(d, random, history))
		}
		at := random.IntN(len(history))
		writer, request := history[at], map[string]int{}
		for _, member := range writer.members {
			if random.IntN(3) > 0 {
				request[member] = 1 + random.IntN(9)
			}
		}
		send := func(r release) int {
			body, _ := json.Marshal(request)
			return post(r.handler, "/", string(body), keyHeader, "k").Code
		}
		send(writer)
		for i, r := range history {
			// A version that comes later knows the writer's list, and so must replay.
			status := send(r)
			if answers[status]++; status != http.StatusOK && (i >= at || status != http.StatusServiceUnavailable) {
				t.Fatalf("seed %d: %v, stored under %v, got %d under %v", seed, request, writer.list, status, r.list)
			}
		}
		changed := writer.members[random.IntN(len(writer.members))]
		request[changed] += 10
		for _, r := range history {
			if writer.hashes(changed) && send(r) == http.StatusOK {
				t.Fatalf("seed %d: another %s was replayed under %v, though stored under %v", seed, changed, strings.Join(r.list, ","), writer.list)
			}
		}
		if d.runs != 1 {
			t.Fatalf("seed %d: %d runs", seed, d.runs)
		}
	}
	if answers[http.StatusServiceUnavailable] == 0 {
		t.Errorf("no older version was ever in doubt: %v", answers)
	}
}
