//go:build unix

package chaos

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// A process is a server that the harness can kill and start again. The harness
// keeps its listening socket, so that no one else can take the port meanwhile.
type process struct {
	tb       testing.TB
	role     role
	addr     string
	listener *os.File

	cmd    *exec.Cmd
	stderr bytes.Buffer
	exited chan struct{}
}

func startProcess(tb testing.TB, r role) *process {
	l := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer l.Close()
	p := &process{tb: tb, role: r, addr: l.Addr().String(), listener: must(l.File())}
	p.start()
	tb.Cleanup(func() {
		p.kill()
		_ = p.listener.Close()
	})
	return p
}

func (p *process) start() {
	cmd, exited := exec.Command(cmp.Or(p.role.Program, os.Args[0])), make(chan struct{})
	cmd.Env = append(os.Environ(), roleVariable+"="+string(must(json.Marshal(p.role))), "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	cmd.ExtraFiles, cmd.Stderr = []*os.File{p.listener}, &p.stderr
	// If the harness dies, a running server sees its input close, and the kernel
	// hangs up on a stopped one, whose process group is then orphaned.
	must(cmd.StdinPipe())
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	p.cmd, p.exited = must(cmd, cmd.Start()), exited
	go func() {
		_ = cmd.Wait() // kill reads the status
		close(exited)
	}()
}

func (p *process) signal(s syscall.Signal) {
	_ = p.cmd.Process.Signal(s) // fails if it has died, which kill reports
}

// kill fails the test if the server had died by itself, of a panic or a data race.
func (p *process) kill() {
	if p.cmd == nil {
		return
	}
	p.signal(syscall.SIGKILL)
	<-p.exited
	if p.cmd.ProcessState.Exited() {
		p.tb.Errorf("a server died by itself:\n%s", &p.stderr)
	}
	p.cmd = nil
}

// stop asks the server to shut down. The function that it returns waits for
// that, and fails the test unless the server saved everything.
func (p *process) stop() (wait func()) {
	p.signal(syscall.SIGTERM)
	return func() {
		if <-p.exited; !p.cmd.ProcessState.Success() {
			p.tb.Errorf("a server did not shut down cleanly:\n%s", &p.stderr)
		}
		p.cmd = nil
	}
}

var control = &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

// usage also waits until the server is up.
func (p *process) usage() (u usage) {
	res, err := control.Get("http://" + p.addr + "/usage")
	if err == nil {
		defer res.Body.Close()
		err = json.NewDecoder(res.Body).Decode(&u)
	}
	return must(u, err)
}

// order calls /hog or /work, and reports whether the server answered.
func (p *process) order(path string, d time.Duration) bool {
	res, err := control.Get("http://" + p.addr + path + "?for=" + d.String())
	return err == nil && res.Body.Close() == nil && res.StatusCode == http.StatusOK
}
