package main

import (
	"database/sql"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/idemgen/idemgen/internal/testserver"
)

// mysqlPlace returns the address and the name of a new database, and a pool on it.
func mysqlPlace(t *testing.T) (addr, name string, db *sql.DB) {
	sh, dsn := newShell(t, target{}), testserver.MySQL(t)
	config, err := mysql.ParseDSN(dsn)
	sh.check(err)
	db, err = sql.Open("mysql", dsn)
	sh.check(err)
	t.Cleanup(func() { _ = db.Close() })
	return config.Addr, config.DBName, db
}

func TestMySQLAddressesAreReadAsTyped(t *testing.T) {
	for address, want := range map[string]string{
		"mysql://app:pw@db.test/shop":                     "app pw tcp db.test:3306 shop ",
		"mariadb://app@db.test:3307/my%20shop?tls=true":   "app  tcp db.test:3307 my shop true",
		"mysql://app:pw@[::1]:3307/shop?loc=Europe/Paris": "app pw tcp [::1]:3307 shop ",
		"mysql://app:pw@db.test/shop?ssl-mode=REQUIRED":   "app pw tcp db.test:3306 shop skip-verify",
		"mysql://me@corp:a%40b@db.test/shop":              "me@corp a@b tcp db.test:3306 shop ",
		"mysql://app:100%/#?+ é@db.test/shop":             "app 100%/#?+ é tcp db.test:3306 shop ",
		"mysql://app:a%40b@tcp(db.test:3307)/shop":        "app a@b tcp db.test:3307 shop ",
		"app:a%40b://@/@tcp(db.test)/shop?parseTime=true": "app a%40b://@/ tcp db.test:3306 shop ",
		"app:pw@unix(/var/run/example.sock)/shop":         "app pw unix /var/run/example.sock shop ",
		"mysql://app:pw@db.test":                          "names no database",
		"mysql://app:pw@db.test/shop?x=a@b":               "%40",
		"mysql://app:pw/shop":                             "malformed",
		"mysql://db.test/shop?user=app&password=pw":       "before the host",
		"mysql://app:pw@db.test/shop?sslaccept=strict":    "tls=true",
		"mysql://app:pw@db.test/shop?strict=true":         "remove it",
		"app:pw@/shop": "mysql://",
	} {
		var got string
		var c *mysql.Config
		_, rest, err := parseAddress(address)
		if err == nil {
			c, err = parseMySQL(rest)
		}
		if err != nil {
			got = err.Error()
		} else {
			got = strings.Join([]string{c.User, c.Passwd, c.Net, c.Addr, c.DBName, c.TLSConfig}, " ")
		}
		if got != want && (err == nil || !strings.Contains(got, want)) {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}

func TestMySQLLogsInWithSpecialCharacters(t *testing.T) {
	const password = `hunter2/#? %:&+é@"`
	addr, name, db := mysqlPlace(t)
	// The server may know a client on loopback by either name.
	for _, host := range []string{"localhost", "127.0.0.1"} {
		account := fmt.Sprintf("'%s'@'%s'", name, host)
		for _, statement := range []string{"CREATE USER " + account + " IDENTIFIED BY '" + password + "'", "GRANT ALL ON " + name + ".* TO " + account} {
			_, err := db.Exec(statement)
			newShell(t, target{}).check(err)
		}
	}
	for _, address := range []string{
		"mysql://" + url.UserPassword(name, password).String() + "@" + addr + "/" + name,
		"mariadb://" + name + ":" + password + "@" + addr + "/" + name + "?parseTime=true&ssl-mode=DISABLED",
		name + ":" + password + "@tcp(" + addr + ")/" + name,
	} {
		sh := newShell(t, target{url: address})
		sh.ok("migrate").says("up to date").omits("hunter2")
		sh.ok("stats").omits("hunter2")
	}
}

func TestMySQLSchemaIsCheckedAndItsPrintedMigrationWorks(t *testing.T) {
	addr, name, db := mysqlPlace(t)
	sh := newShell(t, target{url: "mysql://root@" + addr + "/" + name})
	sh.fails("list").says("idemctl migrate")
	sh.fails("list", "--schema", "billing").says("only for PostgreSQL")

	script, err := sql.Open("mysql", "root@tcp("+addr+")/"+name+"?multiStatements=true")
	sh.check(err)
	defer script.Close()
	_, err = script.Exec(sh.ok("migrate", "--print", "--store", "mysql://").out)
	sh.check(err)
	sh.service().want("k", inv7, unknown)
	sh.ok("list").says("acme k")

	_, err = db.Exec("INSERT INTO idempotency_migrations VALUES (99)")
	sh.check(err)
	for _, command := range []string{"list", "sweep", "migrate"} {
		sh.fails(command).says("upgrade idemgen")
	}
}
