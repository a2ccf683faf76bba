package formats_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/idemgen/idemgen/runtime/gen"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// A visit is a request whose Validate does what Habits names.
type visit struct {
	Habits, Note, Reference string
	Quantity, Amount        int
	Start                   time.Time
	Patch                   json.RawMessage
}

func (v *visit) Validate() error {
	for habit := range strings.FieldsSeq(v.Habits) {
		switch habit {
		case "lower":
			v.Note = strings.ToLower(v.Note)
		case "random":
			v.Reference = rand.Text()
		case "now":
			v.Start = time.Now()
		case "derive":
			v.Amount = 10 * v.Quantity
		}
	}
	return nil
}

// A requestStory is a request that releases hash, or give downstream keys, in different ways.
type requestStory struct {
	since int // the first release that could recognise its retry
	hash  []string
	body  string
	other string // which must neither run nor replay
}

var partial = []string{"Habits", "Note", "Reference", "Amount", "Start", "Patch"}

var requestStories = map[string]requestStory{
	"plain":          {1, nil, `{"Note":"a"}`, `{"Note":"b"}`},
	"normalised":     {1, nil, `{"Habits":"lower","Note":"A"}`, `{"Habits":"lower","Note":"B"}`},
	"zone":           {1, nil, `{"Start":"2030-01-01T02:00:00+02:00"}`, `{"Start":"2030-01-01T02:00:00Z"}`},
	"null":           {1, nil, `{"Patch":null}`, `{"Patch":0}`},
	"derived":        {1, partial, `{"Habits":"derive","Quantity":1}`, `{"Habits":"derive","Quantity":2}`},
	"now":            {2, nil, `{"Habits":"now","Patch":null}`, `{"Habits":"now","Note":"b"}`},
	"random":         {2, nil, `{"Habits":"random"}`, `{"Habits":"random","Note":"b"}`},
	"partial now":    {2, partial, `{"Habits":"now derive","Quantity":1}`, `{"Habits":"now derive","Quantity":2}`},
	"partial random": {2, partial, `{"Habits":"now random derive"}`, `{"Habits":"now random derive","Quantity":2}`},
	"missing":        {3, nil, `{}`, `{"Patch":null}`},
}

// send answers with the downstream key of the first attempt, which a step keeps, and that of the last.
func (s requestStory) send(store idempotent.Store, key, body string, end error, opts ...idempotent.Option) (status int, keys [2]string, ran bool) {
	op := gen.Operation[visit, [2]string]{Name: "visit", Hash: s.hash, Rerun: true, TTL: century}
	m := gen.Leased(gen.NewWrapper(store, append(opts, quiet)...), op, func(ctx context.Context, _ visit) ([2]string, error) {
		ran = true
		now := idempotent.DownstreamKey(ctx, "charge")
		then, err := idempotent.Step(ctx, "key", func(context.Context) (string, error) { return now, nil })
		return [2]string{then, now}, errors.Join(err, end)
	})
	r, w := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Idempotency-Key", key)
	m.Handler().ServeHTTP(w, r)
	_ = json.Unmarshal(w.Body.Bytes(), &keys) // a refusal has none
	return w.Code, keys, ran
}

// eachRequest visits the records of a release: each story finished and not, with a secret and without.
func eachRequest(release int, visit func(s requestStory, key string, end error, opts ...idempotent.Option)) {
	for name, s := range requestStories {
		if s.since <= release {
			visit(s, name+", done", nil)
			visit(s, name+", crashed", errKilled)
			visit(s, name+", crashed, keyed", errKilled, keyed...)
		}
	}
}

// Each file was written by its release, which ran this test without the file.
var releases = []string{"609d5f5", "163215a", "today"}

func TestRequestsOfEachReleaseReplayAndResumeWithTheirKeys(t *testing.T) {
	for i, release := range releases {
		path := fmt.Sprintf("testdata/requests/%s.sql", release)
		if _, err := os.Stat(path); err != nil && *writeTo != "" {
			store, dump := openSQLite(t, "")
			eachRequest(i+1, func(s requestStory, key string, end error, opts ...idempotent.Option) {
				s.send(store, key, s.body, end, opts...)
			})
			check(t, os.WriteFile(path, []byte(dump()), 0o644))
		}
		store, _ := openSQLite(t, string(must(os.ReadFile(path))))
		eachRequest(i+1, func(s requestStory, key string, end error, opts ...idempotent.Option) {
			if status, _, ran := s.send(store, key, s.other, nil, opts...); ran || !slices.Contains([]int{422, 503}, status) {
				t.Errorf("%s, %s: another request got %d; it ran: %t", release, key, status, ran)
			}
			if end != nil { // an attempt between the two must pass the keys on
				s.send(store, key, s.body, errKilled, opts...)
			}
			if status, keys, ran := s.send(store, key, s.body, nil, opts...); status != http.StatusOK || keys[0] != keys[1] || ran != (end != nil) {
				t.Errorf("%s, %s: the retry got %d and the keys %q; it ran: %t", release, key, status, keys, ran)
			}
		})
	}
}
