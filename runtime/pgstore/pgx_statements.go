package pgstore

import (
	"regexp"
	"strings"
)

// endsTransaction reports whether one of the statements in sql would end the
// transaction that it is sent in.
func endsTransaction(sql string) bool {
	for sql != "" {
		first, rest := nextToken(sql)
		second, rest := nextToken(rest)
		switch is := strings.EqualFold; {
		case is(first, "commit"), is(first, "end"), is(first, "abort"), is(first, "prepare") && is(second, "transaction"):
			return true
		case is(first, "rollback"):
			if third, _ := nextToken(rest); !is(second, "to") && !is(third, "to") {
				return true
			}
		}
		sql = afterStatement(sql)
	}
	return false
}

// afterStatement returns what follows the first statement in sql.
func afterStatement(sql string) string {
	if !strings.Contains(sql, ";") {
		return ""
	}
	var previous, token string
	for inBody := false; sql != ""; previous = token { // of a function, from BEGIN ATOMIC to END
		switch token, sql = nextToken(sql); {
		case strings.EqualFold(previous, "begin") && strings.EqualFold(token, "atomic"):
			inBody = true
		case (previous == ";" || strings.EqualFold(previous, "atomic")) && strings.EqualFold(token, "end"):
			inBody = false
		case token == ";" && !inBody:
			return sql
		}
	}
	return ""
}

var (
	quoted      = regexp.MustCompile(`^(?s:[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*")`)
	dollarQuote = regexp.MustCompile(`^\$(?:[\pL_][\pL\d_]*)?\$`)
)

// nextToken splits off a word, a quoted text or one other character.
func nextToken(sql string) (token, rest string) {
	if sql = skipBlanks(sql); sql == "" {
		return "", ""
	}
	var n int
	switch c := sql[0]; {
	case c == '\'', c == '"', strings.HasPrefix(sql, "e'"), strings.HasPrefix(sql, "E'"):
		n = len(quoted.FindString(sql))
	case c == '$':
		tag := dollarQuote.FindString(sql)
		n = 2*len(tag) + strings.Index(sql[len(tag):], tag)
	default:
		n = len(sql) - len(strings.TrimLeftFunc(sql, inWord))
	}
	n = min(max(n, 1), len(sql))
	return sql[:n], sql[n:]
}

func inWord(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '$' || r >= 0x80
}

// skipBlanks drops leading white space and comments, which can nest.
func skipBlanks(sql string) string {
	for depth := 0; sql != ""; {
		switch {
		case strings.HasPrefix(sql, "/*"):
			depth, sql = depth+1, sql[2:]
		case depth > 0 && strings.HasPrefix(sql, "*/"):
			depth, sql = depth-1, sql[2:]
		case depth > 0 || sql[0] <= ' ':
			sql = sql[1:]
		case strings.HasPrefix(sql, "--"):
			sql = strings.TrimLeftFunc(sql, func(r rune) bool { return r != '\n' && r != '\r' })
		default:
			return sql
		}
	}
	return ""
}
