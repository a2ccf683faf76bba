package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A field of an evolving service.
type field struct{ name, wire, kind string }

// An evolving service is edited at random, in ways that are harmless.
type evolving struct {
	*rand.Rand
	pkg, method, hash             string
	request, nested, result, step []field
	hours, names                  int
}

func (e *evolving) newField() field {
	e.names++
	return field{fmt.Sprint("F", e.names), fmt.Sprint("w", e.names), []string{"int32", "string", "[]int32", "*string"}[e.IntN(4)]}
}

// edit leaves stored values to editStored, since to add a member and remove one at once is a rename.
func (e *evolving) edit() {
	switch f := &e.request[e.IntN(len(e.request))]; e.IntN(8) {
	case 0, 1:
		e.request = append(e.request, e.newField())
		if e.hash != "" && e.hash != "none" {
			e.hash += []string{",", ",-"}[e.IntN(2)] + e.request[len(e.request)-1].name
		}
	case 2:
		e.nested = append(e.nested, e.newField())
		e.chooseHash()
	case 3:
		e.chooseHash()
	case 4:
		e.Shuffle(len(e.request), func(i, j int) { e.request[i], e.request[j] = e.request[j], e.request[i] })
		e.hours += e.IntN(3)
	case 5:
		f.name = e.newField().name
		e.chooseHash()
	case 6:
		f.kind = strings.Replace(f.kind, "32", "64", 1)
	case 7:
		e.method = e.newField().name
	}
}

func (e *evolving) editStored(fields *[]field) {
	if i := e.IntN(len(*fields) + 2); i < len(*fields) && len(*fields) > 1 {
		*fields = slices.Delete(*fields, i, i+1)
	} else {
		f := e.newField()
		if fields == &e.step { // a step may gain only a pointer
			f.kind = "*string"
		}
		*fields = append(*fields, f)
	}
}

func (e *evolving) chooseHash() {
	names := []string{[]string{"Item", "-Item", "-Item,Item." + e.nested[0].name}[e.IntN(3)]}
	for _, f := range e.request {
		names = append(names, []string{"", "-"}[e.IntN(2)]+f.name)
	}
	listed := strings.Join(names, ",")
	e.hash = []string{"", "none", "-" + e.request[0].name, listed, listed}[e.IntN(5)]
}

func declare(fields []field) (text string) {
	for _, f := range fields {
		text += fmt.Sprintf("%s %s `json:%q`;", f.name, f.kind, f.wire)
	}
	return text
}

// sample returns a value with every field set.
func sample(fields []field) map[string]any {
	value := map[string]any{}
	for _, f := range fields {
		switch value[f.wire] = f.wire; f.kind[0] {
		case 'i':
			value[f.wire] = 7
		case '[':
			value[f.wire] = []int{7}
		}
	}
	return value
}

func (e *evolving) source(t *testing.T) string {
	t.Helper()
	options, request := fmt.Sprintf("ttl=%dh", e.hours), sample(e.request)
	if request["item"] = sample(e.nested); e.hash != "" {
		options += " hash=" + e.hash
	}
	if e.method != "Pay" {
		options += " op=" + e.pkg + ".Service.Pay"
	}
	text := func(v any) []byte { return must(json.Marshal(v))(t) }
	return fmt.Sprintf(versionSource, declare(e.request), declare(e.nested), declare(e.result), declare(e.step),
		options, e.method, text(request), text(sample(e.result)), text(sample(e.step)))
}

const versionSource = `package p

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

type Request struct{ %s Item struct{ %s } ` + "`json:\"item\"`" + ` }
type Result struct{ %s }
type Charge struct{ %s }

type Service struct{ note func(string); busy bool }

//idempotent:scope=global %s
func (s Service) %s(ctx context.Context, req Request) (r Result, err error) {
	s.note(idempotent.DownstreamKey(ctx, "card"))
	_, err = idempotent.Step(ctx, "charge", func(context.Context) (c Charge, err error) {
		s.note("charged")
		return c, json.Unmarshal([]byte(%[9]q), &c)
	})
	if s.busy {
		return r, idempotent.Retryable(errors.Join(err, errors.New("busy")))
	}
	return r, errors.Join(err, json.Unmarshal([]byte(%[8]q), &r))
}

const Body = %[7]q

func Call(store idempotent.Store, key, body string, busy bool, note func(string)) (any, error) {
	api, err := NewIdempotentService(Service{note, busy}, store, ServiceScopes{})
	var req Request
	if err = errors.Join(err, json.Unmarshal([]byte(body), &req)); err != nil {
		return nil, err
	}
	defer api.Shutdown(context.Background())
	res, err := api.%[6]s(context.Background(), key, req)
	return res.Value, err
}
`

const versionsProgram = `package main

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"

	"github.com/idemgen/idemgen/runtime/idempotent"
	"github.com/idemgen/idemgen/runtime/memstore"
%s)

type version struct {
	name, body string
	call       func(idempotent.Store, string, string, bool, func(string)) (any, error)
}

func members(v any) (m map[string]json.RawMessage) {
	data, _ := json.Marshal(v)
	json.Unmarshal(data, &m)
	return m
}

func retry(older, newer version) error {
	var notes []string
	store, note := memstore.New(), func(s string) { notes = append(notes, s) }
	first, err := older.call(store, "done", older.body, false, note)
	again, againErr := newer.call(store, "done", older.body, false, note)
	if err != nil || againErr != nil || len(notes) != 2 {
		return fmt.Errorf("replay: %%v, %%v, %%v", err, againErr, notes)
	}
	for name, value := range members(again) {
		if was, ok := members(first)[name]; ok && string(was) != string(value) {
			return fmt.Errorf("replay: %%v, then %%v", first, again)
		}
	}
	notes = nil
	older.call(store, "half", older.body, true, note)
	_, err = newer.call(store, "half", older.body, false, note)
	// Even a store that has lost the record gives the same downstream key.
	newer.call(memstore.New(), "half", older.body, false, note)
	if key := notes[0]; err != nil || !slices.Equal(notes, []string{key, "charged", key, key, "charged"}) {
		return fmt.Errorf("resume: %%v, %%v", err, notes)
	}
	return nil
}

func main() {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	pairs := 0
	for _, versions := range [][]version{%s} {
		for i, older := range versions {
			for _, newer := range versions[i+1:] {
				pairs++
				if err := retry(older, newer); err != nil {
					fmt.Println(older.name, newer.name, err)
				}
			}
		}
	}
	fmt.Println(pairs)
}
`

func TestEveryVersionServesTheRetriesOfEarlierOnes(t *testing.T) {
	t.Parallel()
	const seeds, versions = 5, 8
	work, kept := newModule(t, t.TempDir()), newModule(t, t.TempDir())
	services, lists, imports := make([]*evolving, seeds), make([]string, seeds), ""
	for seed := range services {
		e := &evolving{Rand: rand.New(rand.NewPCG(uint64(seed), 1)), pkg: fmt.Sprint("seed", seed), method: "Pay", hours: 24}
		e.request, e.nested, e.result, e.step = []field{e.newField()}, []field{e.newField()}, []field{e.newField()}, []field{e.newField()}
		e.chooseHash()
		services[seed] = e
	}
	for v := range versions {
		for _, e := range services {
			for range 3 {
				e.edit()
			}
			e.editStored(&e.result)
			e.editStored(&e.step)
			write(t, filepath.Join(work, e.pkg, "p.go"), e.source(t))
		}
		generate(t, work, "./...")
		for seed, e := range services {
			name := fmt.Sprint(e.pkg, "v", v)
			for _, file := range []string{"p.go", "idempotent_gen.go"} {
				write(t, filepath.Join(kept, name, file), read(t, work, e.pkg, file))
			}
			imports += fmt.Sprintf("\t%s \"example.com/shop/%[1]s\"\n", name)
			lists[seed] += fmt.Sprintf("{%q, %[1]s.Body, %[1]s.Call},", name)
		}
		removeOutput(t, work)
	}
	write(t, filepath.Join(kept, "main.go"), fmt.Sprintf(versionsProgram, imports, "{"+strings.Join(lists, "}, {")+"}"))
	if out := goCommand(t, kept, "run", "."); out != fmt.Sprint(seeds*versions*(versions-1)/2) {
		t.Error(out)
	}
}
