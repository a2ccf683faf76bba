package testserver

import "testing"

func TestMySQLKeepsItsDataAcrossACrash(t *testing.T) {
	s := StartMySQL(t)
	dsn := s.MySQLDatabase(t)
	must(t, execMySQL(t.Context(), dsn, "CREATE TABLE kept (n INT)"))
	s.Crash()
	s.Start(t)
	must(t, execMySQL(t.Context(), dsn, "INSERT INTO kept VALUES (1)"))
}
