package idemtest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/idemgen/idemgen/runtime/internal/codec"
	"github.com/idemgen/idemgen/runtime/internal/problem"
	"github.com/idemgen/idemgen/runtime/internal/record"
)

// The usual fixes.
const (
	fixRepeat = `The method ran again, after an attempt whose effects stood.
- Write through the call's transaction: not the pool, a statement prepared on the pool, or a goroutine with another context.
- Give each call to another service idempotent.DownstreamKey(ctx, name), and the same content in each attempt.
- In a leased method, give each effect a step of its own, and write to the database in a TxStep.
- For mail and messages, write an outbox row in the transaction.`
	fixOutside  = "Look for effects outside the protected code or in a goroutine that outlives it, and for a request that changes between retries."
	fixUnsteady = "The request must do the same under each new key. Make unique values from the key, and let nothing else change the totals."
)

// checkClean fails unless tr, which is a clean run, can be the measure of other trials.
func (tr *trial) checkClean(first *trial) error {
	switch {
	case len(tr.points) == 0:
		return tr.fault("does not reach the store", "", "Send a valid request to a protected endpoint, and build the service on the store that start is given.")
	case !tr.finished:
		return tr.fault("gets no final answer", "", "Send a request that succeeds: the lines above say why this one did not. Under Run, as opposed to RunTx, a TxStep always fails.")
	case !maps.Equal(tr.effects, first.effects):
		return tr.fault("has other effects than the first", tr.effects.versus(first.effects), fixUnsteady)
	case !maps.Equal(tr.effects, tr.beforeReplay):
		return tr.fault("is followed by a retry that has effects", tr.effects.versus(tr.beforeReplay), fixOutside)
	case len(tr.effects) == 0:
		return tr.fault("has no effect, so the test would prove nothing", "", "Send a request that succeeds, and count what it changes.")
	}
	return tr.judge(tr, tr)
}

// judge compares tr with the clean runs before and after it.
func (tr *trial) judge(first, last *trial) error {
	effects, answers := tr.effects.versus(first.effects), tr.last.versus(first.last, last.last)
	for name, n := range tr.effects {
		if want := first.effects[name]; n < min(0, want) || n > max(0, want) {
			return tr.fault("repeats or adds an effect", effects, fixRepeat)
		}
	}
	switch other := slices.IndexFunc(tr.answers, func(a answer) bool { return a.succeeded && !maps.Equal(a.parts, tr.last.parts) }); {
	case tr.crashAt > len(tr.points):
		return tr.fault("was not possible: the request took a shorter path", "", fixUnsteady)
	case tr.held:
		return nil
	case !tr.finished:
		return tr.fault("leaves a request that never finishes", "", fixRepeat)
	case answers != "":
		return tr.fault("changes the answer", answers+effects, "Return a step's data as its result, and not through a variable. If the method finds what the crashed attempt did, it must answer as that would have.")
	case effects != "":
		return tr.fault("loses an effect", effects, "A crash can skip AfterCommit and goroutines. If the effect must happen, write an outbox row in the transaction. If not, do not count it.")
	case other >= 0:
		return tr.fault("gives one key two answers", "\tearlier answer: "+tr.answers[other].text+"\n", fixOutside)
	}
	return nil
}

// fault takes evidence in whole lines.
func (tr *trial) fault(what, evidence, fix string) error {
	if stored, _ := record.Peek(&tr.outcome); stored.Error != "" {
		evidence += fmt.Sprintf("\tstored error: %#q\n", stored.Error)
	}
	return fmt.Errorf("%s %s\n%s\tlast answer: %s\n%s", tr.name, what, evidence, cmp.Or(tr.last.text, "none"), fix)
}

// minus leaves out the totals that have not changed.
func (e Effects) minus(earlier Effects) Effects {
	change := Effects{}
	maps.Copy(change, e)
	for name, n := range earlier {
		change[name] -= n
	}
	maps.DeleteFunc(change, func(_ string, n int) bool { return n == 0 })
	return change
}

// versus returns a line for each difference.
func (e Effects) versus(want Effects) (lines string) {
	for _, name := range slices.Sorted(maps.Keys(e.minus(want))) {
		lines += fmt.Sprintf("\t%s: got %d, want %d\n", name, e[name], want[name])
	}
	return lines
}

// An answer is what a client got, in a form that can be compared.
type answer struct {
	text      string
	parts     map[string]string // those that are not empty, by path
	succeeded bool              // so the client would not ask again
}

func readAnswer(value any, err error) answer {
	a := answer{text: fmt.Sprintf("%#q", err), parts: map[string]string{}, succeeded: err == nil}
	var data []byte
	if p, ok := errors.AsType[*problem.Problem](err); ok {
		a.add("error", problem.Filled(p).Code+": "+p.Detail) // only the first caller's has a cause
	} else if err != nil {
		a.add("error", err.Error())
	} else if res, ok := value.(*http.Response); ok {
		defer res.Body.Close()
		data, _ = io.ReadAll(res.Body) // a part of it is another answer
		a.text, a.succeeded = fmt.Sprintf("%d %#q", res.StatusCode, strings.TrimSpace(string(data))), res.StatusCode < 400 && res.StatusCode != http.StatusAccepted
		a.add("response", map[string]any{"status": res.StatusCode, "Location": res.Header.Get("Location")})
	} else {
		// A message of protobuf's opaque API has no exported field, but has a text form.
		if data, err = json.Marshal(value); err != nil || string(data) == "{}" {
			data = fmt.Appendf(nil, "%+v", value)
		}
		a.text = fmt.Sprintf("%#q", data)
	}
	var decoded any
	if (codec.Codec{}).Unmarshal(data, &decoded, 0) != nil {
		decoded = string(data)
	}
	a.add("answer", decoded)
	delete(a.parts, "answer.Replayed") // of a Result
	return a
}

func (a answer) add(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, member := range value {
			a.add(path+"."+name, member)
		}
	case []any:
		for i, element := range value {
			a.add(fmt.Sprintf("%s[%d]", path, i), element)
		}
	default:
		if text := fmt.Sprint(value); value != nil && text != "" && text != "0" && text != "false" {
			a.parts[path] = text
		}
	}
}

// versus returns a line for each difference from the clean runs before and after a. A counter
// or a clock that is the same in both of those has not moved between them.
func (a answer) versus(first, last answer) (lines string) {
	paths := maps.Clone(first.parts)
	// Where the clean runs have different members, as in a map by ID, a new member means nothing.
	if maps.EqualFunc(first.parts, last.parts, func(string, string) bool { return true }) {
		maps.Copy(paths, a.parts)
	}
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		if got, want, later := a.parts[path], first.parts[path], last.parts[path]; got != want && (want == later || got == "" && later != "") {
			lines += fmt.Sprintf("\t%s: got %q, and a clean run got %q\n", path, got, want)
		}
	}
	return lines
}
