package testserver

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Pgpool starts Pgpool-II in front of a database and of its server's standbys, and
// returns the URL that goes through it. The standbys get all of the reads that it
// balances. Settings are lines of its configuration.
func Pgpool(tb testing.TB, databaseURL string, standbys []*Server, settings ...string) string {
	tb.Helper()
	program := Tool(tb, "pgpool")
	u, err := url.Parse(databaseURL)
	must(tb, err)
	s := newServer(tb)
	config := fmt.Sprintf(`listen_addresses = '127.0.0.1'
port = %s
pcp_listen_addresses = ''
pcp_port = %s
socket_dir = '%[3]s'
pcp_socket_dir = '%[3]s'
logdir = '%[3]s'
pid_file_name = '%[3]s/pid'
pool_passwd = ''
num_init_children = 64
backend_clustering_mode = 'streaming_replication'
sr_check_user = 'postgres'
`, s.port, FreePort(tb), s.dir)
	backends := []string{u.Host}
	for _, standby := range standbys {
		backends = append(backends, standby.Addr)
	}
	for i, addr := range backends {
		host, port, err := net.SplitHostPort(addr)
		must(tb, err)
		settings = append(settings, fmt.Sprintf("backend_hostname%d = '%s'\nbackend_port%[1]d = %[3]s\nbackend_weight%[1]d = %[1]d", i, host, port))
	}
	must(tb, os.WriteFile(filepath.Join(s.dir, "pgpool.conf"), []byte(config+strings.Join(settings, "\n")+"\n"), 0o644))
	must(tb, os.WriteFile(filepath.Join(s.dir, "pcp.conf"), nil, 0o644))
	u.Host = s.Addr
	s.argv = []string{program, "-n", "-f", filepath.Join(s.dir, "pgpool.conf"), "-F", filepath.Join(s.dir, "pcp.conf")}
	s.crash = syscall.SIGQUIT // which also ends its children
	s.ready = func(ctx context.Context) error { return execSQL(ctx, u.String(), "SELECT 1") }
	s.Start(tb)
	tb.Cleanup(s.remove)
	return u.String()
}
