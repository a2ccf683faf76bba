// Package testserver starts throwaway database servers on loopback for tests.
//
// A test that needs a program which is not installed is skipped, unless
// IDEMGEN_TEST_ALL is set, as it is by make test. The servers keep their files below
// IDEMGEN_SERVER_DIR, or else in the temporary folder.
package testserver

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

var shared struct {
	mu      sync.Mutex
	servers map[string]*Server
	missing []string
}

// Main runs the package's tests, and then removes the servers and folders that they
// shared. A package that starts PostgreSQL or MySQL calls it from TestMain.
func Main(m *testing.M) {
	code := m.Run()
	for _, s := range shared.servers {
		s.remove()
	}
	for _, s := range originals.of {
		_ = os.RemoveAll(s.dir)
	}
	if len(shared.missing) > 0 {
		announce(fmt.Sprintf("%s: skipped the tests that need %v; make test runs them\n", filepath.Base(os.Args[0]), shared.missing))
	}
	os.Exit(code)
}

// announce also writes to the terminal, because go test ./... hides all output
// of a package that passes.
func announce(line string) {
	fmt.Print(line)
	if tty, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		_, _ = tty.WriteString(line)
		_ = tty.Close()
	}
}

// Tool returns the path of a program, or skips the test.
func Tool(tb testing.TB, name string) string {
	tb.Helper()
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	// Debian and Homebrew keep server programs off the PATH.
	for _, dir := range []string{"/usr/lib/postgresql/*/bin", "/usr/sbin", "/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin"} {
		if found, _ := filepath.Glob(filepath.Join(dir, name)); len(found) > 0 {
			return found[len(found)-1]
		}
	}
	if os.Getenv("IDEMGEN_TEST_ALL") != "" {
		tb.Fatalf("%s is not installed", name)
	}
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if !slices.Contains(shared.missing, name) {
		shared.missing = append(shared.missing, name)
	}
	tb.Skipf("%s is not installed; make test installs it", name)
	return ""
}

var starting sync.Mutex

// share returns the package's server of that name, which start makes the first time.
func share(name string, start func() *Server) *Server {
	starting.Lock()
	defer starting.Unlock()
	if shared.servers == nil {
		shared.servers = map[string]*Server{}
	}
	if shared.servers[name] == nil {
		shared.servers[name] = start()
	}
	return shared.servers[name]
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Eventually waits until done reports true, for at most half a minute.
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}
