package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// refunds holds enumerations, protobuf fields and generic steps wherever a record can.
const refunds = `package p

import (
	"context"
	"time"

	"github.com/idemgen/idemgen/runtime/idempotent"
)

type Kind int

const (
	Charge Kind = iota
	Refund
	DefaultKind = Refund
)

type Reason string

const Fraud Reason = "fraud"

type Lane uint8

const (
	Slow Lane = iota
	Fast
	laneCount //idemgen:ignore
)

type Level int

const Low, High Level = 0, 1

func (Level) MarshalText() ([]byte, error) { return nil, nil }
func (*Level) UnmarshalText([]byte) error { return nil }

type Grade Level

const Poor, Good Grade = 0, 1

func (Grade) MarshalText() ([]byte, error) { return nil, nil }
func (*Grade) UnmarshalText([]byte) error { return nil }

type Cents int64

const MaxAmount Cents = 1000

type Colour int

const Red, Green Colour = 0, 1

type Size int

const Small, Large Size = 0, 1

type Region int

const East, West Region = 0, 1

type Outcome int

const Declined, Approved Outcome = 0, 1

type Job struct {
	Kind   Kind
	Lanes  []Lane
	Level  Level
	Amount Cents
	Wait   time.Duration
}

type Order struct {
	Colour Colour
	Size   Size
	Region Region
}

type Receipt struct {
	Counts map[Reason]int
	Grade  Grade
}

type Payment struct {
	ChargeID string
	Outcome  Outcome
	Lines    []struct{ SKU string }
}

type Hold struct{ HoldID string }

type Mail struct{ MailID string }

type Label struct{ LabelID string }

type Slot struct{ SlotID string }

type Reply_State int32

const Reply_OPEN, Reply_PAID Reply_State = 0, 1

func (Reply_State) EnumDescriptor() {}

type Reply struct {
	State Reply_State 'protobuf:"varint,1,opt,name=state,proto3"'
	Note  string      'protobuf:"bytes,2,opt,name=note,proto3"'
}

func (*Reply) ProtoReflect() {}

type Ask struct {
	Text string 'protobuf:"bytes,7,opt,name=text,proto3"'
}

func (*Ask) ProtoReflect() {}

type Timed[T any] struct{ Value T }

func traced[T any](ctx context.Context, name string, fn func(context.Context) (T, error)) { idempotent.Step(ctx, name, fn) }

func timed[V any](ctx context.Context, name string) {
	traced(ctx, name, func(context.Context) (t Timed[V], err error) { return })
}

type runner[T any] struct{}

func (*runner[R]) run(ctx context.Context) { traced[R](ctx, "mail", nil) }

type Service struct{}

//idempotent:scope=global async=true
func (Service) Queue(ctx context.Context, job Job) error { return nil }

//idempotent:scope=region:Region hash=Colour
func (Service) Place(ctx context.Context, order Order) (r Receipt, err error) {
	traced(ctx, "charge", func(context.Context) (p Payment, err error) { return })
	timed[Hold](ctx, "hold")
	new(runner[Mail]).run(ctx)
	traced[*Reply](ctx, "ask", nil)
	traced[Label](ctx, time.Monday.String(), nil)
	traced[Slot](ctx, time.Friday.String(), nil)
	return
}

//idempotent:scope=global
func (Service) Call(ctx context.Context, ask *Ask) error { return nil }
`

func TestStoredValuesKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	const note = "\tNote  string "
	tryChanges(t, refunds, []change{
		{"new last constants", []string{"\tDefaultKind", "\tVoid\n\tDefaultKind", "\tlaneCount", "\tExpress\n\tlaneCount"}, "", ""},
		{"renamed constants and types", []string{"Refund", "Repay", "Fraud", "Abuse", "Reply_State", "Reply_Phase", "Slot struct", "Seat struct", "[Slot]", "[Seat]"}, "", ""},
		{"other default and limit", []string{"= Refund", "= Charge", "1000", "2000"}, "", ""},
		{"constants that no record holds", []string{"Small, Large", "Large, Small", "Poor, Good", "Good, Poor"}, "", ""},
		{"constant newly ignored", []string{"\tFast\n", "\tSteady\n\tFast //idemgen:ignore\n"}, "", ""},
		{"new pointer in a step", []string{"\tChargeID ", "\tCaptured *bool\n\tChargeID "}, "", ""},
		{"new optional field in a step", []string{note, "\tPaid *bool 'protobuf:\"varint,3,opt,name=paid,proto3,oneof\"'\n" + note}, "", ""},
		{"new step among unnamed ones", []string{"\ttraced[Label]", "\ttraced[int](ctx, time.Sunday.String(), nil)\n\ttraced[Label]"}, "", ""},

		{"new step member", []string{"\tChargeID ", "\tCaptured bool\n\tChargeID "}, "step:charge.Captured is new\n\ta record that is already stored lacks it, and the code would take that for its zero value\n\tmake it a pointer", ""},
		{"new nested step member", []string{"SKU string", "SKU string; Tags []string"}, "step:charge.Lines.Tags is new", ""},
		{"new protobuf field in a step", []string{note, "\tPaid bool 'protobuf:\"varint,3,opt,name=paid,proto3\"'\n" + note}, "step:ask.paid is new", ""},
		{"inserted constant", []string{"\tRefund\n", "\tVoid\n\tRefund\n"}, "of request.Kind changed from 1 to 2", ""},
		{"constant in a list", []string{"\tFast\n", "\tSteady\n\tFast\n"}, "constant Fast of request.Lanes changed from 1 to 2", ""},
		{"removed constant", []string{"\tFast\n\tlaneCount //idemgen:ignore\n", ""}, "constant Fast of request.Lanes changed from 1 to none", ""},
		{"stored constant with a marshaller", []string{"Low, High", "High, Low"}, "constant High of request.Level", ""},
		{"hashed constant", []string{"Red, Green", "Green, Red"}, "constant Green of request.Colour", ""},
		{"constant in a scope", []string{"East, West", "West, East"}, "constant East of request.Region", ""},
		{"text of a result's keys", []string{`"fraud"`, `"FRAUD"`}, `of result.Counts changed from ["fraud"] to ["FRAUD"]`, ""},
		{"constant in a step", []string{"Declined, Approved", "Approved, Declined"}, "constant Approved of step:charge.Outcome", ""},
		{"renamed enum value", []string{"Reply_PAID", "Reply_SETTLED"}, "constant PAID of step:ask.state changed from 1 to none", ""},
		{"renumbered enum value", []string{"State = 0, 1", "State = 0, 2"}, "constant PAID of step:ask.state changed from 1 to 2", ""},
		{"renumbered stored field", []string{"bytes,2", "bytes,3"}, "number of step:ask.note changed from 2 to 3", ""},
		{"renumbered hashed field", []string{"bytes,7", "bytes,8"}, "number of request.Text changed from 7 to 8", ""},
		{"generic helper", []string{"ChargeID", "Reference"}, "step:charge.ChargeID is gone", ""},
		{"two generic helpers", []string{"HoldID", "Reference"}, "step:hold.Value.HoldID is gone", ""},
		{"method of a generic type", []string{"MailID", "Reference"}, "step:mail.MailID is gone", ""},
		{"second step without a constant name", []string{"SlotID", "Reference"}, "step:*(Slot).SlotID is gone", ""},
	})
}

func TestTypesOfAnotherModule(t *testing.T) {
	t.Parallel()
	module := newModule(t, t.TempDir())
	rewrite(t, filepath.Join(module, "go.mod"), func(s string) string {
		return s + "\nrequire example.com/bank v0.0.0\n\nreplace example.com/bank => ./bank\n"
	})
	write(t, filepath.Join(module, "bank", "go.mod"), "module example.com/bank\n")
	write(t, filepath.Join(module, "bank", "bank.go"), "package bank\n\nimport \"example.com/bank/codes\"\n\ntype Charge struct{ Code codes.Code; Currency codes.Currency }\n")
	codes := filepath.Join(module, "bank", "codes", "codes.go")
	write(t, codes, "package codes\n\ntype Code int\n\nconst OK, Declined Code = 0, 1\n\ntype Currency string\n\nconst EUR Currency = \"eur\"\n")
	dir := filepath.Join(module, "orders")
	write(t, filepath.Join(dir, "p.go"), strings.NewReplacer(
		`"context"`, `("context"; "time"; "example.com/bank"; "github.com/idemgen/idemgen/runtime/idempotent")`,
		"return nil", `_, err := idempotent.Step[bank.Charge](ctx, "charge", nil); return err`,
	).Replace(small("Wait time.Duration; Month time.Month", "Pay")))
	generate(t, dir)
	if lock := read(t, dir, lockName); strings.Count(lock, " constants ") != 1 {
		t.Errorf("want only the constants of Code in:\n%s", lock)
	}
	rewrite(t, filepath.Join(module, "bank", "bank.go"), strings.NewReplacer("{ Code", "{ Captured bool; Code").Replace)
	generate(t, dir)
	rewrite(t, codes, strings.NewReplacer("0, 1", "0, 2").Replace)
	wantStop(t, dir, "constant Declined of step:charge.Code changed from 1 to 2")
}

func TestMarshallerMovesWithAnAlias(t *testing.T) {
	t.Parallel()
	module := newModule(t, t.TempDir())
	const amount = "\n\ntype Amount struct{ n int }\n\nfunc (Amount) MarshalText() ([]byte, error) { return nil, nil }\n"
	dir, old := filepath.Join(module, "orders"), filepath.Join(module, "money", "money.go")
	use := func(pkg, name string) {
		source := small("Prices map[string][]*"+pkg+"."+name, "Pay")
		write(t, filepath.Join(dir, "p.go"), strings.Replace(source, `"context"`, `("context"; "example.com/shop/`+pkg+`")`, 1))
	}
	write(t, old, "package money"+amount)
	write(t, filepath.Join(module, "cash", "cash.go"), "package cash"+strings.ReplaceAll(amount, "Amount", "Sum"))
	use("money", "Amount")
	generate(t, dir)
	deployed := read(t, dir, lockName)
	use("cash", "Sum")
	wantStop(t, dir, "changed from map[string][]*money.Amount to map[string][]*cash.Sum")

	write(t, old, "package money\n\nimport \"example.com/shop/cash\"\n\ntype Amount = cash.Sum\n")
	for _, name := range [][2]string{{"money", "Amount"}, {"cash", "Sum"}} {
		write(t, filepath.Join(dir, lockName), deployed)
		use(name[0], name[1])
		generate(t, dir)
	}
	succeed(t, os.Remove(old))
	generate(t, dir, "-check")
}
