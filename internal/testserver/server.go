package testserver

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// A Server is a process with a port and a folder of its own.
type Server struct {
	Addr string // host and port

	dir   string
	port  string
	argv  []string
	crash os.Signal // stops it with no chance to save
	ready func(context.Context) error
	cmd   *exec.Cmd
	done  chan struct{}

	settings []string // PostgreSQL's, which a standby shares
}

func newServer(tb testing.TB) *Server {
	tb.Helper()
	// Not tb.TempDir: a shared server outlives the test, and may run as another user.
	dir, err := os.MkdirTemp(os.Getenv("IDEMGEN_SERVER_DIR"), "idemgen-server-")
	must(tb, err)
	must(tb, giveToServerUser(dir))
	port := FreePort(tb)
	return &Server{Addr: net.JoinHostPort("127.0.0.1", port), dir: dir, port: port, crash: os.Kill}
}

// FreePort returns a loopback port that nothing listens on.
func FreePort(tb testing.TB) string {
	tb.Helper()
	l := listen(tb)
	addr, _ := l.Addr().(*net.TCPAddr)
	// A connection that this side closes first keeps the kernel from giving the port
	// to anyone who asks for any, while a server that names it can still have it.
	client, err := net.Dial("tcp", addr.String())
	must(tb, err)
	accepted, err := l.Accept()
	must(tb, err)
	must(tb, errors.Join(accepted.Close(), client.Close(), l.Close()))
	return strconv.Itoa(addr.Port)
}

func listen(tb testing.TB) net.Listener {
	tb.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	return l
}

func (s *Server) command(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = serverAttr()
	return cmd
}

// Start starts a server that has crashed, on its old port and data, and waits
// until it answers.
func (s *Server) Start(tb testing.TB) {
	tb.Helper()
	logPath := filepath.Join(s.dir, "server.log")
	log, err := os.Create(logPath)
	must(tb, err)
	cmd, done := s.command(s.argv...), make(chan struct{})
	cmd.Stdout, cmd.Stderr = log, log
	must(tb, cmd.Start())
	must(tb, log.Close())
	s.cmd, s.done = cmd, done
	go func() {
		_ = cmd.Wait()
		close(done)
	}()
	if err = s.poll(s.ready); err != nil {
		text, _ := os.ReadFile(logPath)
		s.remove()
		tb.Fatalf("%s did not start: %v\n%s", s.argv[0], err, text)
	}
}

// poll repeats try until it succeeds, the server stops or a minute has passed.
func (s *Server) poll(try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-s.done:
			return err
		case <-ctx.Done():
			return err
		}
	}
}

// Crash stops the server at once, so that it loses what it had not written.
func (s *Server) Crash() {
	_ = s.cmd.Process.Signal(s.crash) // fails if it is already gone
	<-s.done
}

func (s *Server) remove() {
	s.Crash()
	_ = os.RemoveAll(s.dir)
}
