package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// deployed is the service that each change starts from. ' stands for a backquote.
const deployed = `package p

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

var _ *sql.Tx

type Item struct {
	SKU  string 'json:"sku"'
	Size int32  'json:"size"'
}

type Request struct {
	Amount int32     'json:"amount"'
	Item   Item      'json:"item"'
	Gift   Item      'json:"gift"'
	At     time.Time 'json:"at"'
	Note   string    'json:"note"'
	Trace  string    'header:"X-Trace"'
}

type Order struct {
	ID     string 'json:"id"'
	Total  int32  'json:"total"'
	Parent *Order 'json:"parent"'
	Tax    struct{ Rate int }
}

type Charge struct{ ChargeID string }

type Event struct {
	ID, Tenant, Other string
	Data struct{ Kind, Text string }
}

type Job struct {
	Locale      string 'header:"X-Locale"'
	Limit, Soft Money
	Level       Level
	Audit       struct{ Actor string 'json:"-"' } 'idempotent:"-"'
}

type Money struct {
	Units int16
	Parts []Money
}

type Level uint8

func (Money) MarshalText() ([]byte, error) { return nil, nil }
func (Level) MarshalText() ([]byte, error) { return nil, nil }

type Bank interface{ ReservePKG(ctx context.Context, n int) }

type bank struct{}

func (bank) ReservePKG(ctx context.Context, n int) { named(ctx, fmt.Sprintf("reserve-%d", n)) }

func named(ctx context.Context, name string) {
	idempotent.Step(ctx, name, func(context.Context) (int, error) { return 0, nil })
}

type Service struct{ bank Bank }

//idempotent:scope=tenant,user hash=Amount,Item,At
func (s *Service) Create(ctx context.Context, req Request) (Order, error) {
	s.bank.ReservePKG(ctx, 1)
	idempotent.Step(ctx, "charge", func(ctx context.Context) (c Charge, err error) {
		idempotent.DownstreamKey(ctx, "card")
		return
	})
	return Order{}, nil
}

type Events interface {
	//idempotent:scope=tenant:Tenant keyspace=events keyfield=ID hash=Data.Kind unknown=rerun ttl=2d
	Handle(ctx context.Context, e Event) error

	//idempotent:scope=global rebuild=Get ref=ID
	Open(ctx context.Context, name string) (Event, error)
	Get(ctx context.Context, id string) (Event, error)

	//idempotent:scope=global async=true
	Export(ctx context.Context, job Job) error

	Check(ctx context.Context, name string) (Event, idempotent.Verdict, error)
}
`

type change struct {
	name  string
	edit  []string // pairs of old and new text
	stops string   // a part of the message; "" if the change is harmless
	emits string   // a part of the generated code afterwards
}

// changes are edits of deployed.
var changes = []change{
	{"new operation", []string{"\tGet(", "\t//idempotent:scope=global\n\tClose(ctx context.Context) error\n\tGet("}, "", ""},
	{"reordered hash", []string{"Amount,Item,At", "At,Item,Amount"}, "", ""},
	{"longer ttl", []string{"ttl=2d", "ttl=3d"}, "", ""},
	{"other options", []string{"ttl=2d", "ttl=2d timeout=1s wait=1s nokey=run label=ID"}, "", ""},
	{"renamed types and Go fields", []string{"Order", "Sale", "Request", "Input", "Amount", "Cents", "Total ", "Sum "}, "", ""},
	{"renamed method with op", []string{"Create(", "Place(", "user hash", "user op=PKG.Service.Create hash"}, "", ""},
	{"longer hash", []string{"Item,At", "Item,At,Note"}, "", `{"-gift", "-header:X-Trace", "-note", "amount", "at", "item"}`},
	{"default hash", []string{" hash=Amount,Item,At", ""}, "", "Earlier"},
	{"all but one", []string{"Amount,Item,At", "-Note"}, "", `[]string{"-Note"}`},
	{"nested hash", []string{"Data.Kind", "Data"}, "", `"Data.Kind"}`},
	{"new field listed", []string{"\tNote ", "\tCurrency string\n\tNote ", "Item,At", "Item,At,Currency"}, "", "Earlier"},
	{"new field left out", []string{"\tNote ", "\tCurrency string\n\tNote ", "Item,At", "Item,At,-Currency"}, "", `"-Currency"`},
	{"new field tagged", []string{"\tNote ", "\tCurrency string 'idempotent:\"-\"'\n\tNote "}, "", ""},
	{"new field under none", []string{"Text string", "Text, More string", "Data.Kind", "none"}, "", ""},
	{"new field in a hashed one", []string{"\tSKU ", "\tColour string\n\tSKU "}, "", ""},
	{"new parameter", []string{"name string) (Event", "name, owner string) (Event"}, "", `{"name"}`},
	{"new use of a type", []string{"\tNote ", "\tBonus Item\n\tNote ", "Item,At", "Item,At,Bonus"}, "", ""},
	{"other header", []string{"X-Trace", "X-Span"}, "", ""},
	{"wider integers", []string{"int32", "int64"}, "", ""},
	{"pointers where nothing is hashed", []string{"Note   string", "Note *string", "Total  int32", "Total *int32"}, "", ""},
	{"new result member", []string{"\tTotal ", "\tFee int\n\tTotal "}, "", ""},
	{"removed result member", []string{`'json:"total"'`, `'json:"-"'`}, "", `[]string{"total"}`},
	{"removed step member", []string{"{ ChargeID string }", "{}"}, "", `[]string{"ChargeID"}`},
	{"case of a result member", []string{`json:"total"`, `json:"Total"`}, "", ""},
	{"new step", []string{"\ts.bank.", "\tnamed(ctx, \"mail\")\n\ts.bank."}, "", ""},
	{"step name built otherwise", []string{`fmt.Sprintf("reserve-%d", n)`, `"reserve-" + fmt.Sprint(n)`}, "", ""},
	{"reconcile", []string{"ref=ID", "ref=ID reconcile=Check"}, "", ""},
	{"resume in place of rerun", []string{"unknown=rerun", "unknown=resume"}, "", ""},
	{"async", []string{"ttl=2d", "ttl=2d async=true"}, "", ""},
	{"new stored field", []string{"Units int16", "Units int32; Unit string"}, "", ""},
	{"rebuilt result", []string{"string) (Event", "string) (struct{ ID string }"}, "", ""},

	{"renamed method", []string{"Create(", "Place("}, "put op=PKG.Service.Create in", ""},
	{"renamed type", []string{"Events", "Inbox"}, "put op=PKG.Events.Handle in", ""},
	{"other op", []string{"ttl=2d", "ttl=2d op=PKG.handle"}, "put op=PKG.Events.Handle in", ""},
	{"scope name", []string{"tenant,user", "tenant,member"}, "scope changed from tenant,user to tenant,member", ""},
	{"scope order", []string{"tenant,user", "user,tenant"}, "scope changed", ""},
	{"scope source", []string{"tenant:Tenant", "tenant"}, "scope changed from tenant:Tenant to tenant", ""},
	{"keyspace", []string{" keyspace=events", ""}, "keyspace changed from events to none", ""},
	{"key source", []string{"keyfield=ID", "keyfield=Other"}, "from field:ID to field:Other", ""},
	{"shorter ttl", []string{" ttl=2d", ""}, "keep ttl=48h", ""},
	{"rerun", []string{"ref=ID", "ref=ID unknown=rerun"}, "would run again", ""},
	{"hold", []string{" unknown=rerun", ""}, "wait for an operator", ""},
	{"transactional", []string{" unknown=rerun", "", "e Event) error", "tx *sql.Tx, e Event) error"}, "from leased-rerun to transactional", ""},
	{"resume", []string{"ref=ID", "ref=ID unknown=resume"}, "would run again", ""},
	{"no background", []string{"global async=true", "global"}, "no longer runs in the background", ""},
	{"header of a stored request", []string{"X-Locale", "X-Language"}, "request.header:X-Locale was renamed", ""},
	{"hidden stored field", []string{"Actor", "Who"}, "request.Audit.Actor was renamed", ""},
	{"stored pointer", []string{"Locale      string", "Locale *string"}, "from string to *string", ""},
	{"stored field behind a marshaller", []string{"Units", "Whole"}, "request.Limit.(stored).Units was renamed", ""},
	{"stored type behind a marshaller", []string{"Level uint8", "Level string"}, "from uint8 to string", ""},
	{"no rebuild", []string{" rebuild=Get ref=ID", ""}, "rebuild= was removed", ""},
	{"other ref", []string{"ref=ID", "ref=Other"}, "ref changed from ID to Other", ""},
	{"unmentioned field", []string{"\tNote ", "\tCurrency string\n\tNote "}, "add Currency to hash=, or -Currency", ""},
	{"unmentioned nested field", []string{"Text string", "Text, More string"}, `add Data.More to hash=, or tag it`, ""},
	{"removed request member", []string{`'json:"note"'`, `'json:"comment"'`}, "request.note was renamed or removed", ""},
	{"renamed nested member", []string{`json:"sku"`, `json:"code"`}, "request.item.sku was renamed or removed", ""},
	{"renamed parameter", []string{"name string) (Event", "title string) (Event"}, "request.name was renamed", "Earlier"},
	{"member moved to the query", []string{`json:"amount"`, `query:"amount"`}, "request.amount was renamed", ""},
	{"new path field", []string{"\tNote ", "\tShop string 'path:\"shop\"'\n\tNote "}, "request.path:shop is new", ""},
	{"retyped request member", []string{"Amount int32", "Amount float64"}, "request.amount changed from int32 to float64", ""},
	{"hashed pointer", []string{"Amount int32", "Amount *int32"}, "from int32 to *int32", ""},
	{"own form", []string{"time.Time", "time.Duration"}, "from time.Time to int64", ""},
	{"nested tag", []string{`json:"sku"`, `json:"sku" idempotent:"-"`}, "request.item.sku gained or lost", ""},
	{"renamed result member", []string{`json:"total"`, `json:"sum"`}, `json:"total"`, "!Dropped:"},
	{"moved result member", []string{`'json:"total"'`, `'json:"-"'`, "Rate int", "Rate int; T int 'json:\"total\"'"}, "result.Tax.total is new", ""},
	{"narrower result member", []string{"Total  int32", "Total int16"}, "result.total changed from int32 to int16", ""},
	{"quoted result member", []string{`json:"total"`, `json:"total,string"`}, "to int32,string", ""},
	{"new result", []string{"e Event) error", "e Event) (Order, error)"}, "result changed from none to object", ""},
	{"renamed step member", []string{"ChargeID", "Reference"}, "step:charge.ChargeID is gone", "!Dropped:"},
	{"retyped step", []string{"c Charge,", "c string,"}, "step:charge changed from object to string", ""},
	{"renamed step", []string{`"charge"`, `"pay"`}, `the step "charge" was renamed`, ""},
	{"renamed step behind an interface", []string{"reserve-%d", "hold-%d"}, `the step "reserve-*" was renamed`, ""},
	{"renamed downstream key", []string{`"card"`, `"visa"`}, `the downstream key "card"`, ""},
}

func writeService(t *testing.T, dir, deployed string, edit ...string) {
	t.Helper()
	source := strings.NewReplacer(edit...).Replace(deployed)
	write(t, filepath.Join(dir, "p.go"), strings.NewReplacer("'", "`", "PKG", filepath.Base(dir)).Replace(source))
}

func TestOnlyHarmfulChangesStopGeneration(t *testing.T) {
	t.Parallel()
	tryChanges(t, deployed, changes)
}

// tryChanges gives each change a package, so that a few runs serve all.
func tryChanges(t *testing.T, deployed string, changes []change) {
	t.Helper()
	module := newModule(t, t.TempDir())
	pkg := func(i int) string { return fmt.Sprint("p", i) }
	for i := range changes {
		writeService(t, filepath.Join(module, pkg(i)), deployed)
	}
	generate(t, module, "./...")
	removeOutput(t, module)
	for i, c := range changes {
		writeService(t, filepath.Join(module, pkg(i)), deployed, c.edit...)
		if strings.NewReplacer(c.edit...).Replace(deployed) == deployed {
			t.Errorf("%s changes nothing", c.name)
		}
	}
	before := snapshot(t, module)
	stopped, code := idemgen(t, module, "./...")
	if code != exitFailed || !maps.Equal(before, snapshot(t, module)) || !strings.HasSuffix(stopped, "\tgo tool idemgen -accept ./...\n") {
		t.Fatalf("exit %d, or files were written:\n%s", code, stopped)
	}
	accepted, _ := idemgen(t, module, "-accept", "./...")
	for i, c := range changes {
		about := regexp.MustCompile(`(?m)^` + pkg(i) + `[/\\].*\n(\t.*\n)*`)
		said := strings.Join(about.FindAllString(stopped, -1), "")
		if (said == "") != (c.stops == "") || !strings.Contains(said, strings.ReplaceAll(c.stops, "PKG", pkg(i))) {
			t.Errorf("%s: want %q, got:\n%s", c.name, c.stops, said)
		}
		if strings.Contains(about.FindString(accepted), "accepted: ") != (c.stops != "") {
			t.Errorf("%s: -accept said %q", c.name, about.FindString(accepted))
		}
		if text, absent := strings.CutPrefix(c.emits, "!"); strings.Contains(read(t, module, pkg(i), "idempotent_gen.go"), text) == absent {
			t.Errorf("%s: the output does not match %s", c.name, c.emits)
		}
	}
	removeOutput(t, module)
	if out, code := idemgen(t, module, "./..."); code != exitOK || strings.Contains(out, lockName) {
		t.Errorf("after -accept, exit %d:\n%s", code, out)
	}
}

// removeOutput spares the next run the wait for the go command to compile it.
func removeOutput(t *testing.T, module string) {
	t.Helper()
	for _, path := range must(filepath.Glob(filepath.Join(module, "*", "idempotent_gen.go")))(t) {
		succeed(t, os.Remove(path))
	}
}

func TestStepFieldsThatComeBackZeroAreNamed(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(newModule(t, t.TempDir()), "orders")
	for fields, want := range map[string]string{
		"{ N int; id string }": `zero in the result of the step "charge": id`,
		"{ id string }":        `the step "charge" will fail, since its result cannot be stored: Charge has no exported fields`,
	} {
		writeService(t, dir, deployed, "{ ChargeID string }", fields)
		if out, code := idemgen(t, dir, "-accept"); code != exitOK || !strings.Contains(out, want) {
			t.Errorf("exit %d, want %s in:\n%s", code, want, out)
		}
	}
}
