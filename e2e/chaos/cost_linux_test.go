package chaos

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

var costRounds = flag.Int("rounds", 1, "how many requests of each size and shape are measured")

// shapes return about size bytes of JSON.
var shapes = []struct {
	name string
	make func(size int) string
}{
	{"one string", func(size int) string { return `"` + strings.Repeat("x", size) + `"` }},
	{"numbers", func(size int) string { return "[" + strings.Repeat("1234567,", size/8) + "0]" }},
	{"members, unsorted", func(size int) string {
		var b strings.Builder
		for i := size / 12; i > 0; i-- {
			fmt.Fprintf(&b, `"%07d":1,`, i)
		}
		return "{" + b.String() + `"":0}`
	}},
	{"objects 500 deep", func(size int) string {
		deep := strings.Repeat(`{"a":`, 500) + "1" + strings.Repeat("}", 500) + ","
		return "[" + strings.Repeat(deep, size/len(deep)) + "0]"
	}},
	{"one deep object", func(size int) string {
		depth := size / 200
		return strings.Repeat(`{"a":`, depth) + `"` + strings.Repeat("x", size-6*depth) + `"` + strings.Repeat("}", depth)
	}},
}

// TestCostIsInProportionToTheBody judges by allocation, which a busy machine does
// not disturb, and only reports the time.
func TestCostIsInProportionToTheBody(t *testing.T) {
	c := startCapped(t)
	c.post("warm", smallDocument)
	for _, shape := range shapes {
		var perByte []float64
		for _, size := range []int{10_000, 100_000, 1_000_000} {
			body := `{"Content":` + shape.make(size) + "}"
			took, allocated := c.measure(shape.name, body)
			perByte = append(perByte, float64(allocated)/float64(len(body)))
			t.Logf("%-18s %7d bytes: %8s, %6d KB allocated", shape.name, len(body), took.Round(10*time.Microsecond), allocated/1000)
		}
		if perByte[2] > 3*perByte[0] {
			t.Errorf("%s: allocation for each byte of body grows: %.0f", shape.name, perByte)
		}
	}
	t.Logf("peak resident memory %d MB", c.memory("VmHWM")>>20)
}

// measure returns the median time and the mean allocation of a first request.
func (c capped) measure(name, body string) (time.Duration, int) {
	var times []time.Duration
	before := c.usage()
	for round := range *costRounds {
		start := time.Now()
		if got := c.post(fmt.Sprint(name, len(body), round), body); got != "200 "+body {
			c.t.Fatalf("%s: got %.300s", name, got)
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	return times[len(times)/2], (c.usage().Allocated - before.Allocated) / len(times)
}
