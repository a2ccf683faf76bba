package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"
)

var (
	// mysqlDSN matches the driver's own form, user:password@tcp(host)/database.
	mysqlDSN = regexp.MustCompile(`^(?:(.*)@)?((?:tcp[46]?|unix)\(.*)$`)
	mysqlURL = regexp.MustCompile(`^(?:(.*)@)?([^/?]*)/?([^?]*)(.*)$`)
	// pastHost matches what stands before an "@" that may be in the database or a parameter.
	pastHost = regexp.MustCompile(`^[^:]*[/?]|@.*/|\?[\w-]+=`)
)

// sslModes maps the ssl-mode of MySQL's own clients, which hosts put in their URLs, to the driver's tls.
var sslModes = map[string]string{
	"disabled": "false", "preferred": "preferred", "required": "skip-verify", "verify_ca": "true", "verify_identity": "true",
}

func openMySQL(ctx context.Context, address string) (*sql.DB, error) {
	config, err := parseMySQL(address)
	if err != nil {
		return nil, err
	}
	config.Logger = &mysql.NopLogger{} // it would repeat each error that is returned
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	// The driver's timeout ends with the dial, and a server of another kind never greets.
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(config.Timeout, connectTimeout))
	defer cancel()
	if err := db.PingContext(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("connecting to MySQL at %s: %w", config.Addr, err), db.Close())
	}
	return db, nil
}

// parseMySQL takes a URL or a DSN. The driver never sees the password as text to
// parse, so its errors cannot repeat it.
func parseMySQL(address string) (*mysql.Config, error) {
	login, dsn, isURL, err := splitMySQL(address)
	if err != nil {
		return nil, err
	}
	user, password, _ := strings.Cut(login, ":")
	if isURL {
		user, password = unescape(user), unescape(password)
	}
	dsn, query, _ := strings.Cut(dsn, "?")
	if query, err = driverParameters(query); err != nil {
		return nil, err
	}
	config, err := mysql.ParseDSN(dsn + "?" + query)
	switch {
	case err != nil:
		return nil, err
	case config.DBName == "":
		return nil, errors.New("the store's URL names no database; write mysql://user:password@host:3306/database")
	}
	config.User, config.Passwd = user, password
	return config, nil
}

// splitMySQL returns user:password, and the rest in the driver's form.
func splitMySQL(address string) (login, dsn string, isURL bool, err error) {
	if scheme, rest, ok := strings.Cut(address, "://"); ok && engines[scheme] == engineMySQL {
		address, isURL = rest, true
	}
	if m := mysqlDSN.FindStringSubmatch(address); m != nil {
		return m[1], m[2], isURL, nil
	}
	m := mysqlURL.FindStringSubmatch(address)
	if m == nil || pastHost.MatchString(m[1]) {
		return "", "", false, errURL
	}
	if _, err := url.Parse("//" + m[2]); err != nil { // perhaps user:password, with no host
		return "", "", false, errURL
	}
	return m[1], fmt.Sprintf("tcp(%s)/%s%s", m[2], m[3], m[4]), true, nil
}

// unescape leaves text alone if its "%" cannot be an escape.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// driverParameters refuses what other clients read and this driver does not. It
// would send those to the server in a SET statement, with no TLS.
func driverParameters(query string) (string, error) {
	parameters := strings.Split(query, "&")
	for i, parameter := range parameters {
		name, value, _ := strings.Cut(strings.ToLower(parameter), "=")
		switch {
		case (name == "ssl-mode" || name == "sslmode") && sslModes[value] != "":
			parameters[i] = "tls=" + sslModes[value]
		case strings.HasPrefix(name, "ssl"), name == "usessl":
			return "", fmt.Errorf("the MySQL driver does not understand the URL's %s; write tls=true, tls=skip-verify or tls=false", name)
		case name == "user", name == "password":
			return "", errors.New("put the user and the password before the host: mysql://user:password@host:3306/database")
		case name == "strict": // the driver panics
			return "", errors.New("the MySQL driver no longer has the parameter strict; remove it")
		}
		parameters[i] = strings.ReplaceAll(parameters[i], "/", "%2F") // the driver takes the last one for the database's
	}
	return strings.Join(parameters, "&"), nil
}
