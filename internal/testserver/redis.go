package testserver

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"testing"
)

// StartRedis starts a durable Redis server for this test alone. Arguments such
// as "--appendonly", "no" override its settings.
func StartRedis(tb testing.TB, args ...string) *Server {
	tb.Helper()
	program := Tool(tb, "redis-server")
	s := newServer(tb)
	s.argv = append([]string{program, "--bind", "127.0.0.1", "--port", s.port, "--save", "", "--appendonly", "yes", "--appendfsync", "always",
		"--repl-diskless-sync-delay", "0"}, args...)
	s.ready = s.pingRedis
	s.Start(tb)
	tb.Cleanup(s.remove)
	return s
}

func (s *Server) pingRedis(ctx context.Context) error {
	_, err := redisCommand(ctx, s.Addr, "PING")
	return err
}

// StartRedisCluster starts three masters that share the slots, and returns their
// addresses. The arguments go to the last.
func StartRedisCluster(tb testing.TB, args ...string) []string {
	tb.Helper()
	const nodes, slots = 3, 16384
	var addrs []string
	for i := range nodes {
		bus := FreePort(tb)
		own := []string{"--cluster-enabled", "yes", "--cluster-port", bus}
		if i == nodes-1 {
			own = append(own, args...)
		}
		s := StartRedis(tb, own...)
		_, err := redisCommand(tb.Context(), s.Addr, fmt.Sprintf("CLUSTER ADDSLOTSRANGE %d %d", i*slots/nodes, (i+1)*slots/nodes-1))
		must(tb, err)
		for _, earlier := range addrs {
			_, err = redisCommand(tb.Context(), earlier, "CLUSTER MEET 127.0.0.1 "+s.port+" "+bus)
			must(tb, err)
		}
		addrs = append(addrs, s.Addr)
	}
	for _, addr := range addrs {
		Eventually(tb, "the cluster to form", func() bool {
			info, _ := redisCommand(tb.Context(), addr, "CLUSTER INFO")
			return strings.Contains(info, "cluster_state:ok")
		})
	}
	return addrs
}

// StartRedisClusterReplica adds a replica of the cluster's master at addr, and
// returns once it has caught up.
func StartRedisClusterReplica(tb testing.TB, addr string) *Server {
	tb.Helper()
	bus := FreePort(tb)
	s := StartRedis(tb, "--cluster-enabled", "yes", "--cluster-port", bus)
	id, err := redisCommand(tb.Context(), addr, "CLUSTER MYID")
	must(tb, err)
	_, err = redisCommand(tb.Context(), addr, "CLUSTER MEET 127.0.0.1 "+s.port+" "+bus)
	must(tb, err)
	s.awaitReply(tb, "CLUSTER REPLICATE "+id, "OK")
	(&Server{Addr: addr}).awaitReplica(tb, s)
	s.awaitReply(tb, "CLUSTER INFO", "cluster_state:ok")
	return s
}

// redisCommand speaks just enough of the protocol to keep a Redis client out of
// the tests that do not use one.
func redisCommand(ctx context.Context, addr, command string) (string, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	if _, err := fmt.Fprintf(conn, "%s\r\n", command); err != nil {
		return "", err
	}
	r := bufio.NewReader(conn)
	line, err := r.ReadString('\n')
	switch {
	case err != nil:
		return "", err
	case line[0] == '-':
		return "", fmt.Errorf("%s: %s", command, line)
	case line[0] != '$':
		return line, nil
	}
	n, _ := strconv.ParseInt(strings.TrimSpace(line[1:]), 10, 64)
	text, err := io.ReadAll(io.LimitReader(r, n))
	return string(text), err
}
