package main

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

const (
	storeVariable = "IDEMPOTENT_STORE"
	defaultPrefix = "idem:"
)

// A target is the flags that name a store.
type target struct{ url, schema, prefix string }

type engine int

const (
	enginePostgres engine = iota
	engineMySQL
	engineSQLite
	engineRedis
	engineRedisCluster
)

var engines = map[string]engine{
	"postgres": enginePostgres, "postgresql": enginePostgres,
	"mysql": engineMySQL, "mariadb": engineMySQL,
	"redis": engineRedis, "rediss": engineRedis,
	"redis+cluster": engineRedisCluster, "rediss+cluster": engineRedisCluster,
}

// None of these repeats the URL: where its password ends is not known.
var (
	errNoStore = errors.New("name the store with --store or " + storeVariable + ", such as postgres://host/database, mysql://user@host/database, sqlite:app.db or redis://host:6379")
	errScheme  = errors.New("the store must start with postgres://, mysql://, mariadb://, sqlite:, redis://, rediss://, redis+cluster:// or rediss+cluster://")
	errURL     = errors.New("the store's URL is malformed; write any of @ / ? # % in its user name or password as %40 %2F %3F %23 %25")
)

// parse returns the target's engine, and the URL or path to open.
func (t target) parse() (engine, string, error) {
	e, address, err := parseAddress(tidy(t.url))
	switch {
	case err != nil:
	case t.schema != "" && e != enginePostgres:
		err = errors.New("--schema is only for PostgreSQL")
	case t.prefix != defaultPrefix && e != engineRedis && e != engineRedisCluster:
		err = errors.New("--prefix is only for Redis")
	}
	return e, address, err
}

func parseAddress(address string) (engine, string, error) {
	if path, ok := strings.CutPrefix(address, "sqlite:"); ok {
		return engineSQLite, strings.TrimPrefix(path, "//"), nil
	}
	scheme, rest, isURL := strings.Cut(address, "://")
	e, known := engines[scheme]
	switch {
	case address == "":
		return 0, "", errNoStore
	case e == engineMySQL, !known && mysqlDSN.MatchString(address):
		return engineMySQL, address, nil
	case !isURL && !strings.ContainsAny(address, "=@"): // those would be a connection string
		return engineSQLite, address, nil
	case !known:
		return 0, "", errScheme
	}
	// An "@" past the host is the end of a password that has been cut short.
	if i := strings.IndexAny(rest, "/?#"); i >= 0 && strings.Contains(rest[i:], "@") {
		return 0, "", errURL
	}
	if _, err := url.Parse(address); err != nil {
		return 0, "", errURL
	}
	return e, fmt.Sprintf("%s://%s", strings.TrimSuffix(scheme, "+cluster"), rest), nil
}

var (
	urlPassword   = regexp.MustCompile(`(:/[^:\s]*:).*@`)
	dsnPassword   = regexp.MustCompile(`([^:\s]:)[^\s].*(@(?:tcp[46]?\(|unix\(|/))`)
	namedPassword = regexp.MustCompile(`(?i)(password=).*`)
)

// redact hides the password of a URL that was given in the wrong place, and that
// an error therefore repeats.
func redact(text string) string {
	text = dsnPassword.ReplaceAllString(urlPassword.ReplaceAllString(text, "${1}xxxxx@"), "${1}xxxxx${2}")
	return namedPassword.ReplaceAllString(text, "${1}xxxxx")
}
