package testserver

import "testing"

func TestPromotedStandbyHasThePrimarysCommits(t *testing.T) {
	primary, standby := StartSyncPostgres(t)
	standby.Crash()
	standby.Start(t)
	must(t, execSQL(t.Context(), primary.url("postgres"), "CREATE TABLE kept ()"))
	primary.Crash()
	standby.Promote(t)
	must(t, execSQL(t.Context(), standby.url("postgres"), "INSERT INTO kept DEFAULT VALUES"))
}
