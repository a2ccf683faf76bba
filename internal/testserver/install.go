package testserver

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// originals are new data folders, by program, on which no server ever runs.
var originals = struct {
	sync.Mutex
	of map[string]*Server
}{of: map[string]*Server{}}

func (s *Server) data() string { return filepath.Join(s.dir, "data") }

// install gives s a new data folder. Making one takes far longer than copying it, so the
// command runs once for each program, and [Main] removes what it made.
func (s *Server) install(tb testing.TB, program string, command func(into *Server) []string) {
	tb.Helper()
	s.prepare(tb, "cp", "-Rp", original(tb, program, command).data(), s.data())
}

func original(tb testing.TB, program string, command func(into *Server) []string) *Server {
	tb.Helper()
	originals.Lock()
	defer originals.Unlock()
	if originals.of[program] == nil {
		s := newServer(tb)
		s.prepare(tb, command(s)...)
		originals.of[program] = s
	}
	return originals.of[program]
}

// prepare runs a command in the folder of a server that has not started.
func (s *Server) prepare(tb testing.TB, argv ...string) {
	tb.Helper()
	if out, err := s.command(argv...).CombinedOutput(); err != nil {
		_ = os.RemoveAll(s.dir)
		tb.Fatalf("%s: %v\n%s", argv[0], err, out)
	}
}
