package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A service is the payments program, run as a process that can be killed.
type service struct {
	program, providerURL, databaseURL string

	cmd *exec.Cmd
	url string
}

func (s *service) build(ctx context.Context, dir string) error {
	s.program = filepath.Join(dir, "payments")
	out, err := exec.CommandContext(ctx, "go", "build", "-o", s.program, "github.com/idemgen/idemgen/examples/payments").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

func (s *service) start(ctx context.Context, flags ...string) error {
	flags = append([]string{"-listen", "127.0.0.1:0", "-provider", s.providerURL, "-lease", "2s"}, flags...)
	s.cmd = exec.CommandContext(ctx, s.program, flags...)
	s.cmd.Env, s.cmd.Stderr = append(os.Environ(), "DATABASE_URL="+s.databaseURL), os.Stderr
	out, err := s.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := s.cmd.Start(); err != nil {
		return err
	}
	line, err := bufio.NewReader(out).ReadString('\n')
	if err != nil {
		return fmt.Errorf("the service did not start: %w", err)
	}
	s.url = strings.TrimSpace(line)
	return nil
}

func (s *service) kill() {
	if s.cmd != nil && s.cmd.Process != nil {
		_ = s.cmd.Process.Kill()
		_ = s.cmd.Wait()
	}
}

// pay sends the demo's one payment, and describes the answer.
func (s *service) pay(ctx context.Context) string {
	return s.send(ctx, http.MethodPost, "/payments", `{"invoice":"INV-7","amount":4200}`)
}

// status asks what became of the payment, which runs nothing.
func (s *service) status(ctx context.Context) string {
	return s.send(ctx, http.MethodGet, "/payments/requests/pay-1", "")
}

func (s *service) send(ctx context.Context, method, path, content string) string {
	req, err := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(content))
	if err != nil {
		return err.Error()
	}
	req.SetBasicAuth("acme", "")
	req.Header.Set("Idempotency-Key", "pay-1")
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return "no answer"
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	if res.Header.Get("Idempotent-Replayed") != "" {
		res.Status += " (replayed)"
	}
	return res.Status + " " + string(body)
}
