package main

import (
	"database/sql"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/idemgen/idemgen/internal/testserver"
)

func TestPasswordIsNeverPrinted(t *testing.T) {
	// Every URL that can be connected to names a server of this test's own.
	postgres, redis := testserver.StartPostgres(t).Addr, testserver.StartRedis(t).Addr
	mysql, _, _ := mysqlPlace(t)
	for _, url := range []string{
		"postgres://nobody:hunter2@" + postgres + "/db",
		"postgres://nobody@" + postgres + "/db?password=hunter2",
		"postgres://nobody:hunter2@" + postgres + "/db?sslmode=wrong",
		"postgres://nobody@" + postgres + "/db?password=hunter2&pool_max_conns=x",
		"postgres://nobody:1/hunter2@" + postgres + "/db",
		"postgres://nobody:1#hunter2@" + postgres + "/db",
		"postgres://nobody:hunter2%zz@" + postgres + "/db",
		"postgres:/nobody:hunter2@" + postgres + "/db",
		"oracle://nobody:hunter2@" + postgres + "/db",
		"mysql://nobody:hunter2@" + postgres + "/db?timeout=100ms",
		"mysql://nobody:hunter2@" + mysql + "/db",
		"mariadb://nobody:1/#?hunter2%zz@" + mysql + "/db",
		"mysql://nobody:1@x/hunter2@" + mysql + "/db",
		"mysql://nobody:hunter2@" + mysql + "/db?tls=wrong",
		"mysql://nobody@" + mysql + "/db?password=hunter2",
		"mysql://nobody:hunter2@tcp(" + mysql + ")/db",
		"nobody:hunter2@tcp(" + mysql + ")/db",
		"nobody:hunter2/1@tcp(" + mysql + ")",
		"host=127.0.0.1 password=hunter2",
		"redis://nobody:hunter2@" + redis,
		"redis://nobody:hunter2@" + redis + "/x",
		"redis+cluster://nobody:hunter2@" + redis + "?wrong=1",
	} {
		sh := newShell(t, target{url: url})
		sh.fails("list").omits("hunter2")
		sh.fails("migrate").omits("hunter2")
		sh.ok("list", "--help").omits("hunter2")
		sh.fails(url, "list").omits("hunter2")
		sh.fails("list", "--limit", url).omits("hunter2")
	}
}

func TestStoredTextCannotDriveTheTerminal(t *testing.T) {
	const label = "a\x1b[2J\u009b\u202e\r\x7f\U000e0001\tz"
	sh := sqliteShell(t)
	sh.service().want("k", invoice{"acme", label}, unknown)
	for _, args := range [][]string{
		{"list"}, {"show", "acme", "k", "--content"},
		{"settle", "acme", "k", "--as", "failed", "--status", "402", "--detail", label, "--reason", label, "--yes"},
		{"show", "acme", "k", "--content"},
	} {
		for _, r := range []result{sh.ok(args...), sh.ok("show", "acme", "k", "--content", "--json")} {
			r.says("2J").omits("\x1b", "\u009b", "\u202e", "\r", "\x7f", "\U000e0001", "\t")
		}
	}
	var got shown
	sh.check(json.Unmarshal([]byte(sh.ok("show", "acme", "k", "--json").out), &got))
	if got.Reason != label {
		t.Errorf("JSON gave the reason as %q", got.Reason)
	}
}

func TestMistypedSQLitePathCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	sh := newShell(t, target{url: "sqlite:" + filepath.Join(dir, "typo.db")})
	for _, args := range [][]string{{"stats"}, {"list"}, {"show", "a", "k"}, {"sweep"}, {"erase", "a", "-y"}, settleArgs("--all", "--as", "release")} {
		sh.fails(args...).says("no SQLite file", "typo.db")
	}
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("created %v", files)
	}

	db, err := sql.Open("sqlite", filepath.Join(dir, "typo.db"))
	sh.check(err)
	defer db.Close()
	_, err = db.Exec("CREATE TABLE other (id)")
	sh.check(err)
	sh.fails("list").says("holds no idempotency records")
	var tables int
	if sh.check(db.QueryRow("SELECT count(*) FROM sqlite_schema").Scan(&tables)); tables != 1 {
		t.Errorf("another program's database now has %d tables and indexes", tables)
	}
}

func TestWrongSchemaNamesTheFix(t *testing.T) {
	sh := newShell(t, target{url: testserver.Postgres(t)})
	sh.fails("list").says("idemctl migrate")
	sh.ok("migrate")
	conn, err := pgx.Connect(t.Context(), sh.target.url)
	sh.check(err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), "INSERT INTO idempotency_migrations VALUES (99)")
	sh.check(err)
	for _, command := range []string{"list", "sweep", "migrate"} {
		sh.fails(command).says("upgrade idemgen")
	}
}

func TestBadFlagsNameTheCause(t *testing.T) {
	sh := sqliteShell(t)
	for args, want := range map[string]string{
		"list --state stuck":     "not one of processing",
		"list --after x":         "cursor",
		"list --limit -1":        "negative",
		"list --schema billing":  "only for PostgreSQL",
		"list --prefix shop:":    "only for Redis",
		"list --store=":          "--store is empty",
		"list --sate unknown":    "see idemctl list --help",
		"stats --stuck-after 0s": "positive",
		"show acme":              "usage: idemctl show SCOPE KEY",
		"lst":                    "Did you mean this? list",
	} {
		sh.fails(strings.Fields(args)...).says(want)
	}
	newShell(t, target{}).fails("list").says(storeVariable)
}
