package lock

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// deployed is the operation that each change starts from.
const deployed = `op pay
format 2
scope tenant
key header
guarantee leased
ttl 24h
request object
request.amount int32 hashed
request.header:X-Trace string unhashed
request.note string unhashed
result object
result.id string
result.total int32
step:charge object
step:charge.ID string
downstream card
first-hash -header:X-Trace -note amount
`

// edited reads deployed, with pairs of old and new text replaced.
func edited(t *testing.T, edit ...string) *Operation {
	t.Helper()
	for i := 0; i < len(edit); i += 2 {
		if !strings.Contains(deployed, edit[i]) {
			t.Fatalf("the lock has no %q", edit[i])
		}
	}
	ops, fault := Parse([]byte(lines(strings.NewReplacer(edit...).Replace(deployed))))
	if fault != nil {
		t.Fatal(fault)
	}
	return ops[0]
}

func noAliases(typeName string) string { return typeName }

func TestOnlyChangesThatHarmARecordAreHazards(t *testing.T) {
	type edit = []string
	const leased, amount, total = "guarantee leased\n", "amount int32", "result.total int32\n"
	rerun, async, ref := edit{leased, "guarantee leased-rerun\n"}, edit{leased, leased + "background async\n"}, edit{leased, leased + "ref id\nref-value string\n"}
	for _, c := range []struct {
		name     string
		was, now edit
		want     string // the one hazard, if any
	}{
		{"nothing", nil, nil, ""},
		{"longer ttl", nil, edit{"24h", "48h"}, ""},
		{"reconcile", rerun, edit{leased, "guarantee leased-reconcile\n"}, ""},
		{"transactional", nil, edit{leased, "guarantee transactional\n"}, ""},
		{"async", nil, async, ""},
		{"wider integer", nil, edit{"int32", "int64"}, ""},
		{"unsigned into a wider signed", edit{amount, "amount uint16"}, nil, ""},
		{"unhashed pointer", nil, edit{"note string", "note *string"}, ""},
		{"unhashed header", nil, edit{"X-Trace", "X-Span"}, ""},
		{"new request member", nil, edit{"result object", "request.currency string hashed\nresult object"}, ""},
		{"new result member", nil, edit{total, total + "result.fee int32\n"}, ""},
		{"removed result member", nil, edit{total, ""}, ""},
		{"case of a result member", nil, edit{"result.total", "result.Total"}, ""},
		{"step that does not compile", nil, edit{"step:charge object\nstep:charge.ID string", "step:charge unknown"}, ""},

		{"scope", nil, edit{"tenant", "global"}, "the scope changed from tenant to global"},
		{"keyspace", nil, edit{"key header", "key header\nkeyspace k"}, "the keyspace changed from none to k"},
		{"key", nil, edit{"key header", "key field:note"}, "the source of the key changed from header to field:note"},
		{"shorter ttl", nil, edit{"24h", "90m"}, "ttl changed from 24h to 1h30m"},
		{"rerun", nil, rerun, "the guarantee changed from leased to leased-rerun"},
		{"hold", rerun, nil, "the guarantee changed from leased-rerun to leased"},
		{"no background", async, nil, "it no longer runs in the background"},
		{"no rebuild", ref, nil, "rebuild= was removed"},
		{"other ref", ref, edit{leased, leased + "ref total\nref-value int32\n"}, "ref changed from id to total"},
		{"narrower integer", nil, edit{amount, "amount int16"}, "the type of request.amount changed from int32 to int16"},
		{"signed into unsigned", nil, edit{amount, "amount uint64"}, "the type of request.amount changed from int32 to uint64"},
		{"hashed pointer", nil, edit{amount, "amount *int32"}, "the type of request.amount changed from int32 to *int32"},
		{"hashed float", edit{amount, "amount float32"}, edit{amount, "amount float64"}, "the type of request.amount changed from float32 to float64"},
		{"stored pointer", async, append(edit{"note string", "note *string"}, async...), "the type of request.note changed from string to *string"},
		{"stored header", async, append(edit{"X-Trace", "X-Span"}, async...), "request.header:X-Trace was renamed or removed"},
		{"renamed request member", nil, edit{"note", "remark"}, "request.note was renamed or removed"},
		{"new path field", nil, edit{"result object", "request.path:shop string hashed\nresult object"}, "request.path:shop is new"},
		{"renamed result member", nil, edit{"result.total", "result.sum"}, "result.total is gone and result.sum is new, as in a rename"},
		{"member back with another type", edit{total, "dropped result.total string\n"}, nil, "the type of result.total changed from string to int32"},
		{"new step member", nil, edit{"downstream", "step:charge.Fee int32\ndownstream"}, "step:charge.Fee is new"},
		{"renamed step", nil, edit{"step:charge", "step:pay"}, `the step "charge" was renamed or removed`},
		{"renamed downstream key", nil, edit{"card", "visa"}, `the downstream key "card" was renamed or removed`},
	} {
		t.Run(c.name, func(t *testing.T) {
			var got []string
			for _, h := range edited(t, c.now...).Follow(edited(t, c.was...), noAliases) {
				if got = append(got, h.Change); h.Effect == "" || h.SafeWay == "" {
					t.Errorf("the hazard lacks its effect or its way out: %+v", h)
				}
			}
			if strings.Join(got, "\n") != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestHistoryOutlivesEachDeployAndItsFile(t *testing.T) {
	hashNote, hashNeither := []string{"note string unhashed", "note string hashed"}, []string{"int32 hashed", "int32 unhashed"}
	const first = "[-header:X-Trace -note amount]"
	for _, c := range []struct {
		name             string
		deploys          [][]string
		earlier, dropped string
	}{
		{"no change", [][]string{nil, nil}, "", ""},
		{"a change that is not hashed", [][]string{{"X-Trace", "X-Span"}}, "", ""},
		{"a longer hash", [][]string{hashNote, hashNote}, first, ""},
		{"two changes", [][]string{hashNote, hashNeither}, first + " [-header:X-Trace amount note]", ""},
		{"a change undone", [][]string{hashNote, nil}, first + " [-header:X-Trace amount note]", ""},
		{"a dropped member", [][]string{{"result.id string\n", ""}, {"result.id string\n", ""}}, "", "id"},
		{"a member that came back", [][]string{{"result.id string\n", ""}, nil}, "", ""},
		{"a renamed member", [][]string{{"result.id", "result.key"}}, "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			was := edited(t)
			for _, edit := range c.deploys {
				now := edited(t, edit...)
				now.Follow(was, noAliases)
				text := Format([]*Operation{now})
				ops, fault := Parse(text)
				if fault != nil || !slices.Equal(Format(ops), text) {
					t.Fatalf("%v, or the file changed when it was read:\n%s", fault, text)
				}
				was = ops[0]
			}
			earlier, dropped := was.ForRuntime()
			if fmt.Sprint(earlier) != "["+c.earlier+"]" || strings.Join(dropped, " ") != c.dropped {
				t.Errorf("earlier %v and dropped %v, want [%s] and [%s]", earlier, dropped, c.earlier, c.dropped)
			}
		})
	}
}
