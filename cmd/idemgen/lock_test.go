package main

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

const lockName = "idempotent.lock"

// small returns a package with a method for each "Name options" given.
func small(fields string, methods ...string) string {
	source := "package p\n\nimport \"context\"\n\ntype Request struct{ " + fields + " }\n\ntype Service struct{}\n"
	for _, m := range methods {
		name, options, _ := strings.Cut(m, " ")
		source += "\n//idempotent:scope=tenant " + options + "\nfunc (Service) " + name + "(ctx context.Context, req Request) error { return nil }\n"
	}
	return source
}

// withHistory generates the package orders, whose request has gained a member, and returns its folder.
func withHistory(t *testing.T, module string) string {
	t.Helper()
	dir := filepath.Join(module, "orders")
	for _, fields := range []string{"A int", "A, B int"} {
		write(t, filepath.Join(dir, "p.go"), small(fields, "Pay"))
		generate(t, dir)
	}
	return dir
}

func wantStop(t *testing.T, dir, message string, args ...string) {
	t.Helper()
	before := snapshot(t, dir)
	if out, code := idemgen(t, dir, args...); code != exitFailed || !strings.Contains(out, message) || !maps.Equal(before, snapshot(t, dir)) {
		t.Fatalf("want a stop with %q and no file written; got exit %d:\n%s", message, code, out)
	}
}

func wantEarlier(t *testing.T, dir, want string) {
	t.Helper()
	found := regexp.MustCompile(`(?s)Earlier: \[\]\[\]string\{(.*?)\n\s*\},`).FindStringSubmatch(read(t, dir, "idempotent_gen.go"))
	if found == nil || strings.Join(strings.Fields(found[1]), "") != want {
		t.Errorf("the earlier lists are %q, want %s", found, want)
	}
}

func succeed(t *testing.T, err error) {
	t.Helper()
	must(0, err)(t)
}

func TestMovedPackageKeepsItsHistory(t *testing.T) {
	t.Parallel()
	module := newModule(t, t.TempDir())
	dir := filepath.Join(module, "billing")
	succeed(t, os.Rename(withHistory(t, module), dir))
	wantStop(t, dir, "put op=orders.Service.Pay in its annotation")
	write(t, filepath.Join(dir, "p.go"), small("A, B int", "Pay op=orders.Service.Pay"))
	generate(t, dir)
	wantEarlier(t, dir, `{"A"},`)
}

func TestMovedMethodKeepsItsHistory(t *testing.T) {
	t.Parallel()
	module := newModule(t, t.TempDir())
	from, to := withHistory(t, module), filepath.Join(module, "billing")
	succeed(t, os.Remove(filepath.Join(from, "p.go")))
	succeed(t, os.Remove(filepath.Join(from, "idempotent_gen.go")))
	write(t, filepath.Join(to, "p.go"), small("A, B int", "Pay"))
	wantStop(t, module, "changed from orders.Service.Pay to billing.Service.Pay", "./...")

	write(t, filepath.Join(to, "p.go"), small("A, B int", "Pay op=orders.Service.Pay"))
	generate(t, to) // as go generate would, blind to the other package
	generate(t, module, "./...")
	wantEarlier(t, to, `{"A"},`)
	if left := snapshot(t, from); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestLastAnnotationIsNotRemovedInSilence(t *testing.T) {
	t.Parallel()
	dir := withHistory(t, newModule(t, t.TempDir()))
	write(t, filepath.Join(dir, "p.go"), "package p\n")
	succeed(t, os.Remove(filepath.Join(dir, "idempotent_gen.go")))
	wantStop(t, dir, "Service.Pay is gone")
	if generate(t, dir, "-accept"); len(snapshot(t, dir)) != 1 {
		t.Error("the lock is still there")
	}
}

func TestFirstListOutlivesEverythingElse(t *testing.T) {
	t.Parallel()
	dir := withHistory(t, newModule(t, t.TempDir()))
	path := filepath.Join(dir, lockName)
	write(t, filepath.Join(dir, "p.go"), small("B, C int", "Pay keyspace=k hash=-B"))
	generate(t, dir, "-accept")
	wantEarlier(t, dir, `{"A"},{"A","B"},`)

	rewrite(t, path, func(s string) string { return strings.Replace(s, "Service.Pay earlier +B\n", "", 1) })
	generate(t, dir)
	wantEarlier(t, dir, `{"A"},`)

	rewrite(t, path, func(s string) string { return strings.Replace(s, "Service.Pay first-hash A\n", "", 1) })
	wantStop(t, dir, "has lost its first-hash line", "-accept")
	succeed(t, os.Remove(path))
	wantStop(t, dir, "this file is missing")
	generate(t, dir, "-accept")
}

func TestDroppedMemberComesBackOnlyWithItsType(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(newModule(t, t.TempDir()), "orders")
	returning := func(fields string) {
		source := strings.Replace(small("A int", "Pay"), "error { return nil }", "(r struct{ "+fields+" }, err error) { return }", 1)
		write(t, filepath.Join(dir, "p.go"), source)
	}
	for _, fields := range []string{"ID, Total int", "ID int"} {
		returning(fields)
		generate(t, dir)
	}
	returning("ID int; Total string")
	wantStop(t, dir, "result.Total changed from int64 to string")
	returning("ID, Total int")
	if generate(t, dir); strings.Contains(read(t, dir, lockName), "Pay dropped") {
		t.Error("the member is still dropped")
	}
}

func TestCheckCoversTheLock(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(newModule(t, t.TempDir()), "orders")
	write(t, filepath.Join(dir, "p.go"), small("A, B int", "Pay hash=A"))
	generate(t, dir)
	rewrite(t, filepath.Join(dir, lockName), func(s string) string { return "\uFEFF" + strings.ReplaceAll(s, "\n", "\r\n") })
	generate(t, dir, "-check")

	write(t, filepath.Join(dir, "p.go"), small("A, B, C int", "Pay hash=A"))
	wantStop(t, dir, "\tgo tool idemgen -accept\n", "-check")
	wantStop(t, dir, "neither with -check", "-check", "-accept")
	succeed(t, os.Remove(filepath.Join(dir, lockName)))
	if out, code := idemgen(t, dir, "-check"); code != exitStale || !strings.Contains(out, "+Service.Pay request.C int64 unhashed") {
		t.Errorf("exit %d:\n%s", code, out)
	}
}

func TestOperationsOfOtherBuildsStayInTheLock(t *testing.T) {
	t.Parallel()
	dir := withHistory(t, newModule(t, t.TempDir()))
	write(t, filepath.Join(dir, "p.go"), "//go:build !pro\n\n"+small("A, B int", "Pay"))
	write(t, filepath.Join(dir, "pro.go"), "//go:build pro\n\n"+small("A, B, C int", "Pay"))
	generate(t, dir)
	generate(t, dir, "-tags", "pro")
	generate(t, dir, "-check")
	if lock := read(t, dir, lockName); !strings.Contains(lock, "Service.Pay@pro first-hash A\nService.Pay@pro earlier +B\n") {
		t.Errorf("the history is lost:\n%s", lock)
	}
	write(t, filepath.Join(dir, "pro.go"), "//go:build pro\n\n"+small("A, B, C int", "Pay keyspace=k"))
	generate(t, dir, "-check")
	wantStop(t, dir, "keyspace changed", "-tags", "pro")
}

func TestBranchesMerge(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(newModule(t, t.TempDir()), "orders")
	branch := func(base string, methods ...string) string {
		write(t, filepath.Join(dir, "p.go"), small("A int", methods...))
		if base != "" {
			write(t, filepath.Join(dir, lockName), base)
		}
		generate(t, dir)
		return read(t, dir, lockName)
	}
	base := branch("", "Pay")
	cancel, refund, void := branch(base, "Pay", "Cancel"), branch(base, "Pay", "Refund"), branch(base, "Pay", "Void")
	if got := gitMerge(t, cancel, base, refund); got != branch(base, "Pay", "Cancel", "Refund") {
		t.Errorf("operations in different places merged as:\n%s", got)
	}
	want := branch(base, "Pay", "Refund", "Void")
	for _, style := range []string{"--no-diff3", "--union"} {
		if got := branch(gitMerge(t, refund, base, void, style), "Pay", "Refund", "Void"); got != want {
			t.Errorf("%s: operations in one place merged as:\n%s", style, got)
		}
	}
}

func gitMerge(t *testing.T, ours, base, theirs string, flags ...string) string {
	t.Helper()
	temp := t.TempDir()
	for name, text := range map[string]string{"ours": ours, "base": base, "theirs": theirs} {
		write(t, filepath.Join(temp, name), text)
	}
	cmd := exec.CommandContext(t.Context(), "git", append(append([]string{"merge-file", "-p"}, flags...), "ours", "base", "theirs")...)
	cmd.Dir = temp
	out, err := cmd.Output()
	if len(out) == 0 {
		t.Fatal(err)
	}
	return string(out)
}

func TestConflictIsMended(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(newModule(t, t.TempDir()), "orders")
	const a, b = "A int; HA string `header:\"A\"`; ", "B int; HB string `header:\"B\"`; "
	base := branchWith(t, dir, "", "M int")
	ours, theirs := branchWith(t, dir, base, a+"M int"), branchWith(t, dir, base, b+"M int")
	write(t, filepath.Join(dir, "p.go"), small(a+b+"M int", "Pay"))
	for style, lineEnd := range map[string]string{"--no-diff3": "\n", "--diff3": "\r\n", "--zdiff3": "\n"} {
		conflict := strings.ReplaceAll(gitMerge(t, ours, base, theirs, style), "\n", lineEnd)
		write(t, filepath.Join(dir, lockName), conflict)
		if out, code := idemgen(t, dir, "-check"); code != exitStale || strings.Contains(out, "mended") || read(t, dir, lockName) != conflict {
			t.Errorf("%s: -check wrote, or exit %d:\n%s", style, code, out)
		}
		if out, code := idemgen(t, dir); code != exitOK || !strings.Contains(out, "wrote idempotent.lock\n\tmended a merge conflict, and kept both sides\n") {
			t.Errorf("%s: exit %d:\n%s", style, code, out)
		}
		wantEarlier(t, dir, `{"M"},{"-header:A","A","M"},{"-header:B","B","M"},`)
		if lock := read(t, dir, lockName); strings.Contains(lock, "=======") || strings.Count(lock, lineEnd) != strings.Count(lock, "\n") {
			t.Errorf("%s: the lock is:\n%q", style, lock)
		}
	}
	write(t, filepath.Join(dir, lockName), gitMerge(t, ours, base, branchWith(t, dir, base, "A string; M int")))
	wantStop(t, dir, "Service.Pay has another request.A on line", "-accept")
}

// branchWith returns the lock that follows another, if the request has these fields.
func branchWith(t *testing.T, dir, lock, fields string) string {
	t.Helper()
	write(t, filepath.Join(dir, "p.go"), small(fields, "Pay"))
	if lock != "" {
		write(t, filepath.Join(dir, lockName), lock)
	}
	generate(t, dir)
	return read(t, dir, lockName)
}

func TestMergeKeepsTheHashedFieldsOfBothBranches(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(newModule(t, t.TempDir()), "orders")
	branch := func(lock, fields string) string { return branchWith(t, dir, lock, fields) }
	base := branch("", "M int")
	branch(branch(base, "A, M int")+branch(base, "M, Z int"), "A, M, Z int")
	wantEarlier(t, dir, `{"M"},{"A","M"},{"M","Z"},`)
	generate(t, dir, "-check")
}

func TestOddNamesStayText(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(newModule(t, t.TempDir()), "orders")
	odd := "A int `json:\"a.b c%\"`; B int `json:\"!größe=#\"`; C int `json:\"x\\n=======\\x1b\\xff\"`"
	for _, fields := range []string{odd, odd + "; D int"} {
		write(t, filepath.Join(dir, "p.go"), small(fields, "Pay"))
		generate(t, dir)
	}
	generate(t, dir, "-check")
	wantEarlier(t, dir, `{"!größe=#","a.bc%","x\n=======\x1b\xff"},`)
}

func TestGoGenerateGivesTheCommandThatAccepts(t *testing.T) {
	if t.Parallel(); runtime.GOOS == "windows" {
		t.Skip("needs sh")
	}
	module := newModule(t, filepath.Join(t.TempDir(), "it's mine"))
	dir := withHistory(t, module)
	write(t, filepath.Join(dir, "p.go"), small("A, B int", "Charge")+"\n//go:generate go tool idemgen -tags a,b\n")
	out, code := tryGo(t, module, "generate", "./...")
	line := regexp.MustCompile(`(?m)^\t(go -C .* -accept -tags a,b)$`).FindStringSubmatch(out)
	if code == 0 || line == nil {
		t.Fatalf("exit %d:\n%s", code, out)
	}
	if out, err := exec.CommandContext(t.Context(), "sh", "-c", line[1]).CombinedOutput(); err != nil || !strings.Contains(string(out), "accepted: ") {
		t.Fatalf("%s: %v\n%s", line[1], err, out)
	}
	generate(t, dir, "-check")
}

func TestLockHasTheChoicesOfAOneofThatIsNotImported(t *testing.T) {
	t.Parallel()
	module := newModule(t, t.TempDir())
	write(t, filepath.Join(module, "pb", "pb.go"), strings.ReplaceAll(`package pb

import (
	"google.golang.org/protobuf/reflect/protoreflect"
	_ "google.golang.org/protobuf/runtime/protoimpl"
)

type Payment struct{ Kind isKind 'protobuf_oneof:"kind"' }

func (*Payment) ProtoReflect() protoreflect.Message { return nil }

type isKind interface{ isKind() }

type Payment_Card struct{ Card string 'protobuf:"bytes,1,opt,name=card,proto3,oneof"' }

func (*Payment_Card) isKind() {}
`, "'", "`"))
	write(t, filepath.Join(module, "api", "api.go"), "package api\n\nimport \"example.com/shop/pb\"\n\ntype Details struct{ Payment *pb.Payment }\n")
	dir := filepath.Join(module, "orders")
	write(t, filepath.Join(dir, "p.go"), strings.Replace(small("api.Details", "Pay"), `"context"`, `("context"; "example.com/shop/api")`, 1))
	generate(t, dir)
	if lock := read(t, dir, lockName); !strings.Contains(lock, "request.Payment.Kind.card string") {
		t.Errorf("the lock lacks a choice:\n%s", lock)
	}
	generate(t, module, "-check", "./...")
}

func TestUnreadableLockIsNotTakenForAbsent(t *testing.T) {
	t.Parallel()
	dir := newModule(t, t.TempDir())
	write(t, filepath.Join(dir, "p.go"), small("A int", "Pay"))
	succeed(t, os.Mkdir(filepath.Join(dir, lockName), 0o777))
	wantStop(t, dir, "read "+filepath.Join(dir, lockName), "-accept")
}
