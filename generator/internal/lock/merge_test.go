package lock

import (
	"strings"
	"testing"
)

const common = "op pay\nscope global\nkey header\nguarantee leased\nttl 24h\nrequest object\nresult none\nfirst-hash\n"

// lines puts a method's name before each line that is no merge marker.
func lines(text string) string {
	var all strings.Builder
	for line := range strings.Lines(text) {
		if !mergeMarker.MatchString(line) {
			all.WriteString("S.Pay ")
		}
		all.WriteString(line)
	}
	return all.String()
}

func TestConflicts(t *testing.T) {
	const nested = "<<<<<<<<< Temporary merge branch 1\nttl 1h\n=========\nttl 2h\n>>>>>>>>> Temporary merge branch 2\n"
	for _, c := range []struct{ name, ours, theirs, want, fault string }{
		{"two fields", "request.a bool hashed\n", "request.b bool hashed\n", "request.a bool hashed\nrequest.b bool hashed\n", ""},
		{"an empty side", "", "request.b bool hashed\n", "request.b bool hashed\n", ""},
		{"two unhashed fields", "first-hash -a\n", "first-hash -b\n", "first-hash -a -b\n", ""},
		{"a wider integer", "request.a int32 hashed\n", "request.a int64 hashed\n", "request.a int64 hashed\n", ""},
		{"an earlier release", "request.a bool\nstep:a unknown\n", "request.a bool #4\nstep:a string\n", "request.a bool #4\nresult none\nstep:a string\n", ""},
		{"a new first use of a type", "request.a object\nrequest.b object=request.a\n", "request.b object\nrequest.b.c bool\n", "request.b object\nrequest.b.c bool\n", ""},
		{"a use through another", "request.a object\nrequest.a.x object\nrequest.b object=request.a\n", "request.c object=request.b.x\n", "request.c object=request.b.x\n", ""},
		{"two constants", "constants result A=0\n", "constants result B=0\n", "constants result A=0\nconstants result B=0\n", ""},

		{"two types", "request.a bool\n", "request.a string\n", "", "has another request.a on line 10"},
		{"a pointer", "request.a bool hashed\n", "request.a *bool hashed\n", "", "has another request.a"},
		{"a tag", "request.a bool\n", "request.a bool tagged\n", "", "has another request.a"},
		{"two numbers", "request.a bool #1\n", "request.a bool #2\n", "", "has another request.a"},
		{"two first lists", "first-hash a\n", "", "", "has another first-hash"},
		{"two scopes", "", "scope tenant\n", "", "has another scope"},
		{"a stray marker", "", "=======\n", "", "not a part of a whole conflict"},
		{"a circle", "request.a object=request.b\n", "request.b object=request.a\n", "", "has lost its"},
		{"a later release", "", "format 3\n", "", "cannot read the format"},
	} {
		for _, base := range []string{"", "||||||| base\nttl 1h\n", "||||||| merged common ancestors\n" + nested} {
			ops, fault := Parse([]byte(lines(common + "<<<<<<< HEAD\n" + c.ours + base + "=======\n" + c.theirs + ">>>>>>> 100%\n")))
			for _, sides := range [][2]string{{c.ours, c.theirs}, {c.theirs, c.ours}} {
				if _, union := Parse([]byte(lines(common + sides[0] + sides[1]))); (union == nil) != (fault == nil) {
					t.Errorf("%s: %v with markers, and %v without", c.name, fault, union)
				}
			}
			switch {
			case (fault != nil) != (c.fault != ""), fault != nil && !strings.Contains(fault.Message, c.fault):
				t.Errorf("%s: got %v, want %q", c.name, fault, c.fault)
			case fault == nil && !strings.Contains(string(Format(ops)), lines(c.want)):
				t.Errorf("%s: want\n%sin\n%s", c.name, c.want, Format(ops))
			}
		}
	}
}

func TestConstantsOfBothBranchesCount(t *testing.T) {
	parse := func(text string) *Operation {
		ops, fault := Parse([]byte(lines(common + text)))
		if fault != nil {
			t.Fatal(fault)
		}
		return ops[0]
	}
	was := parse("constants result Charge=0 Void=1\nconstants result Charge=0 Hold=1\n")
	hazards := parse("constants result Charge=0 Hold=2 Void=1\n").Follow(was, nil)
	if len(hazards) != 1 || hazards[0].Change != "the constant Hold of result changed from 1 to 2" {
		t.Errorf("got %v", hazards)
	}
}
