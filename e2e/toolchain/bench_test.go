//go:build linux

package toolchain

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const methodsPerPackage = 20

// newWorkload returns a module of packages that import pgx, and the folder of the tools.
func newWorkload(b *testing.B, packages int) (p *project, bin string) {
	p, bin = newProject(b), b.TempDir()
	p.write("go.mod", "module example.com/shop\n\ngo 1.26.0\n")
	for i := range packages {
		var source strings.Builder
		source.WriteString("package p\n\nimport (\n\t\"context\"\n\t\"time\"\n\n\t\"github.com/jackc/pgx/v5\"\n)\n\n" +
			"type Colour int\n\nconst (\n\tRed Colour = iota\n\tBlue\n)\n\ntype Service struct{}\n")
		for j := range methodsPerPackage {
			fmt.Fprintf(&source, `
type Request%[1]d struct {
	Amount int64
	Items  []struct{ SKU string }
	At     time.Time
}

//idempotent:scope=tenant hash=Amount,Items route="POST /m%[1]d" status=201
func (s *Service) Method%[1]d(ctx context.Context, tx pgx.Tx, req Request%[1]d) (Request%[1]d, error) {
	_, err := tx.Exec(ctx, "INSERT INTO t VALUES ($1)", req.Amount)
	return req, err
}
`, j)
		}
		p.write(fmt.Sprintf("p%d/p.go", i), source.String())
	}
	p.useCheckout().run("go", "build", "-o", bin, "github.com/idemgen/idemgen/cmd/idemgen", "golang.org/x/tools/cmd/stringer")
	return p, bin
}

// A contender is a command and what its runs took.
type contender struct {
	*project
	args    []string
	times   []time.Duration
	peakKiB int64 // of the command, or of the largest process that it started
}

func (c *contender) measure() {
	cmd, start := c.command(c.args...), time.Now()
	check(c.tb, cmd.Run())
	c.times = append(c.times, time.Since(start))
	if usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage); ok {
		c.peakKiB = max(c.peakKiB, usage.Maxrss)
	}
}

func (c *contender) medianMillis() float64 {
	return slices.Sorted(slices.Values(c.times))[len(c.times)/2].Seconds() * 1000
}

// race alternates two commands, once their output exists and is in the build cache.
func race(b *testing.B, first, second *contender) {
	for range 2 {
		first.run(first.args...)
		second.run(second.args...)
	}
	for b.Loop() {
		first.measure()
		second.measure()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(first.medianMillis()/second.medianMillis(), "ratio")
}

func BenchmarkOnePackageAgainstStringer(b *testing.B) {
	p, bin := newWorkload(b, 1)
	idemgen := &contender{project: p, args: []string{filepath.Join(bin, "idemgen"), "./p0"}}
	stringer := &contender{project: p, args: []string{filepath.Join(bin, "stringer"), "-type=Colour", "./p0"}}
	race(b, idemgen, stringer)
	b.ReportMetric(idemgen.medianMillis(), "idemgen-ms")
	b.ReportMetric(stringer.medianMillis(), "stringer-ms")
}

func BenchmarkTenTimesTheMethods(b *testing.B) {
	var sizes []*contender
	for _, packages := range []int{50, 5} {
		p, bin := newWorkload(b, packages)
		sizes = append(sizes, &contender{project: p, args: []string{filepath.Join(bin, "idemgen"), "./..."}})
	}
	race(b, sizes[0], sizes[1])
	b.ReportMetric(sizes[0].medianMillis(), "1000-methods-ms")
	b.ReportMetric(sizes[1].medianMillis(), "100-methods-ms")
	b.ReportMetric(float64(sizes[0].peakKiB)/1024, "peak-MiB")
}
