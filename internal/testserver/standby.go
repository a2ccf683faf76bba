package testserver

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
)

// StartSyncPostgres starts a primary whose commits wait for a streaming standby.
// Settings are name=value, and apply to both. [Server.Crash] and [Server.Start]
// stop and start either one.
func StartSyncPostgres(tb testing.TB, settings ...string) (primary, standby *Server) {
	tb.Helper()
	primary = StartPostgres(tb, settings...)
	return primary, primary.StartStandby(tb)
}

// StartStandby copies a PostgreSQL server, starts the copy as its standby, and
// returns once the server's commits wait for a standby.
func (s *Server) StartStandby(tb testing.TB) *Server {
	tb.Helper()
	program, err := filepath.EvalSymlinks(s.argv[0])
	must(tb, err)
	standby, backup := newServer(tb), filepath.Join(filepath.Dir(program), "pg_basebackup")
	standby.prepare(tb, backup, "-d", s.url("postgres"), "-D", "data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	standby.servePostgres(tb, s.argv[0], s.settings)
	tb.Cleanup(standby.remove)
	s.alterSystem(tb, "synchronous_standby_names", "*")
	s.await(tb, "EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')")
	return standby
}

// Promote makes a running standby a primary, whose commits wait for nobody until
// it is given a standby of its own.
func (s *Server) Promote(tb testing.TB) {
	tb.Helper()
	s.alterSystem(tb, "synchronous_standby_names", "")
	must(tb, execSQL(tb.Context(), s.url("postgres"), "SELECT pg_promote(wait => false)"))
	s.await(tb, "NOT pg_is_in_recovery()")
}

func (s *Server) alterSystem(tb testing.TB, name, value string) {
	tb.Helper()
	must(tb, execSQL(tb.Context(), s.url("postgres"), fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value)))
	must(tb, execSQL(tb.Context(), s.url("postgres"), "SELECT pg_reload_conf()"))
	s.await(tb, fmt.Sprintf("current_setting('%s') = '%s'", name, value))
}

// await waits until an SQL condition is true.
func (s *Server) await(tb testing.TB, condition string) {
	tb.Helper()
	must(tb, s.poll(func(ctx context.Context) error {
		return execSQL(ctx, s.url("postgres"), "DO $$ BEGIN ASSERT "+condition+"; END $$")
	}))
}
