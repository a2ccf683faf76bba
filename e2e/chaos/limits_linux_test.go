package chaos

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/idemgen/idemgen/internal/testserver"
)

const (
	gigabyte = 1 << 30
	// headroom is what a capped server may map beyond what it had at its start.
	headroom = 256 << 20 * mappedPerByte
)

// A capped is a server with the default limits, which the kernel refuses more memory.
type capped struct {
	*site
	*process
}

func startCapped(t *testing.T) capped {
	s := newSite(t, "limits", 1)
	c := capped{s, s.servers[0]}
	limit := uint64(c.memory("VmData") + headroom)
	if err := unix.Prlimit(c.cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil); err != nil {
		t.Fatal(err)
	}
	return c
}

// memory returns a figure of the kernel's, in bytes.
func (p *process) memory(name string) int {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid)))
	return must(strconv.Atoi(string(regexp.MustCompile(name + `:\s*(\d+) kB`).FindSubmatch(status)[1]))) << 10
}

// An upload is a request on a connection of its own, whose body is still to be sent.
type upload struct{ net.Conn }

// chunked is the length of a body that does not announce one.
const chunked = -1

func (c capped) open(path, key string, length int) upload {
	conn := must(net.Dial("tcp", c.addr))
	c.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	framing := "Content-Length: " + strconv.Itoa(length)
	if length == chunked {
		framing = "Transfer-Encoding: chunked"
	}
	must(fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: test\r\nX-Tenant: acme\r\nIdempotency-Key: %s\r\n%s\r\n\r\n", path, key, framing))
	return upload{conn}
}

// flood sends up to a gigabyte, and returns how much was taken.
func (u upload) flood(length int) (sent int) {
	const size = 64 << 10
	piece := []byte(strings.Repeat(" ", size))
	if length == chunked {
		piece = fmt.Appendf(nil, "%x\r\n%s\r\n", size, piece)
	}
	for ; sent < gigabyte; sent += size {
		if _, err := u.Write(piece); err != nil {
			break
		}
	}
	return sent
}

// finish sends the rest of the body, and returns the status and the response.
func (u upload) finish(rest string) string {
	_, _ = io.WriteString(u, rest) // the server may have answered already
	res, err := http.ReadResponse(bufio.NewReader(u), nil)
	if err != nil {
		return err.Error()
	}
	defer res.Body.Close()
	return res.Status[:4] + string(must(io.ReadAll(res.Body)))
}

func (c capped) post(key, body string) string {
	u := c.open("/documents", key, len(body))
	defer u.Close()
	return u.finish(body)
}

const smallDocument = `{"Content":[1,2,3]}`

func TestOversizedRequestsAreRefusedUnderAMemoryCap(t *testing.T) {
	c := startCapped(t)
	huge := func(length int) func() string {
		return func() string {
			u, sent := c.open("/documents", "k", length), make(chan int, 1)
			go func() { sent <- u.flood(length) }()
			t.Cleanup(func() {
				if n := <-sent; n > gigabyte/16 { // socket buffers take a few megabytes
					t.Errorf("the server read %d bytes of a body that it refused", n)
				}
			})
			return u.finish("")
		}
	}
	nested := `{"Content":` + strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000) + "}"
	for _, test := range []struct {
		name, want string
		send       func() string
	}{
		{"1 GB body", `413 .*"request-too-large"`, huge(gigabyte)},
		{"1 GB body in chunks", `413 .*"request-too-large"`, huge(chunked)},
		{"JSON 100,000 deep", `400 .*max depth.*"request-invalid"`, func() string { return c.post("k", nested) }},
		{"10 KB key", `400 .*255.*"key-invalid"`, func() string { return c.post(strings.Repeat("k", 10<<10), smallDocument) }},
	} {
		before, start := c.usage(), time.Now()
		got, took := test.send(), time.Since(start)
		t.Logf("%-20s %8s, %5d KB allocated", test.name, took.Round(10*time.Microsecond), (c.usage().Allocated-before.Allocated)>>10)
		if !regexp.MustCompile(test.want).MatchString(got) {
			t.Errorf("%s: got %.300s, want %s", test.name, got, test.want)
		}
	}
	t.Logf("peak resident memory %d MB", c.memory("VmHWM")>>20)
	if trips := c.wire.RoundTrips(); trips != 0 {
		t.Errorf("the refusals cost %d round trips to the database", trips)
	}
	if got := c.post("k", smallDocument); got != "200 "+smallDocument || len(c.books().rows) != 1 {
		t.Errorf("afterwards, the same key got %s and wrote %v", got, c.books().rows)
	}
}

func TestTheCapEndsAServerThatReadsAGigabyte(t *testing.T) {
	c := startCapped(t)
	if sent := c.open("/swallow", "k", gigabyte).flood(gigabyte); sent == gigabyte {
		t.Fatal("the server took it all, so the cap proves nothing")
	}
	<-c.exited
	c.cmd = nil // its death is no surprise
	if !regexp.MustCompile("out of memory|cannot allocate|failed to allocate").Match(c.stderr.Bytes()) {
		t.Errorf("it died of something else:\n%.1000s", &c.stderr)
	}
}

func TestSlowBodiesHoldNoClaimAndNoConnection(t *testing.T) {
	c := startCapped(t)
	const half = len(smallDocument) / 2
	idle := c.usage().Goroutines
	slow := make([]upload, 100)
	for i := range slow {
		slow[i] = c.open("/documents", strconv.Itoa(i), len(smallDocument))
		must(io.WriteString(slow[i], smallDocument[:half]))
	}
	testserver.Eventually(t, "the server to read from all", func() bool { return c.usage().Goroutines >= idle+len(slow)-2 })
	if trips := c.wire.RoundTrips(); trips != 0 {
		t.Errorf("unfinished requests cost %d round trips to the database", trips)
	}
	// The pool has one connection, and each of these has a slow request's key.
	for i := range slow {
		if got := c.post(strconv.Itoa(i), smallDocument); got != "200 "+smallDocument {
			t.Fatalf("a quick request got %s", got)
		}
	}
	for _, u := range slow {
		if got := u.finish(smallDocument[half:]); got != "200 "+smallDocument {
			t.Fatalf("a slow request got %s", got)
		}
	}
	if rows := c.books().rows; len(rows) != len(slow) {
		t.Errorf("%d keys wrote %d rows", len(slow), len(rows))
	}
}
