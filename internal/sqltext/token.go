package sqltext

import "strings"

// next splits off a word, a quoted text or one other character.
func (s Syntax) next(sql string) (token, rest string) {
	if sql = s.skipBlanks(sql); sql == "" {
		return "", ""
	}
	n := len(sql) - len(strings.TrimLeftFunc(sql, inWord))
	switch c := sql[0]; {
	case c == '\'', c == '"':
		n = quotedLength(sql, c, s == MySQL)
	case c == '`' && s != Postgres:
		n = quotedLength(sql, c, false)
	case c == '[' && s == SQLite:
		n = quotedLength(sql, ']', false)
	case s != Postgres:
	case strings.HasPrefix(sql, "e'"), strings.HasPrefix(sql, "E'"):
		n = 1 + quotedLength(sql[1:], '\'', true)
	case c == '$':
		if end := strings.IndexByte(sql[1:n], '$'); end >= 0 {
			tag := sql[:end+2]
			n = 2*len(tag) + strings.Index(sql[len(tag):], tag)
		}
	}
	n = min(max(n, 1), len(sql))
	return sql[:n], sql[n:]
}

func inWord(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' || r == '$' || r >= 0x80
}

// quotedLength measures the text at the start of sql, in which a doubled quote stands for one.
func quotedLength(sql string, quote byte, backslashes bool) int {
	for i := 1; i < len(sql); i++ {
		switch {
		case sql[i] == '\\' && backslashes, sql[i] == quote && i+1 < len(sql) && sql[i+1] == quote:
			i++
		case sql[i] == quote:
			return i + 1
		}
	}
	return len(sql)
}

// skipBlanks drops leading white space and comments. PostgreSQL's can nest, and MySQL
// runs the text of one that starts with an exclamation mark.
func (s Syntax) skipBlanks(sql string) string {
	for depth := 0; sql != ""; {
		switch {
		case s == MySQL && depth == 0 && (strings.HasPrefix(sql, "/*!") || strings.HasPrefix(sql, "/*M!")):
			sql = strings.TrimLeft(sql[strings.IndexByte(sql, '!')+1:], "0123456789")
		case strings.HasPrefix(sql, "/*") && (depth == 0 || s == Postgres):
			depth, sql = depth+1, sql[2:]
		case depth > 0 && strings.HasPrefix(sql, "*/"):
			depth, sql = depth-1, sql[2:]
		case depth > 0 || sql[0] <= ' ':
			sql = sql[1:]
		case strings.HasPrefix(sql, "--") && (s != MySQL || len(sql) == 2 || sql[2] <= ' '), s == MySQL && sql[0] == '#':
			sql = strings.TrimLeftFunc(sql, func(r rune) bool { return r != '\n' && (r != '\r' || s != Postgres) })
		default:
			return sql
		}
	}
	return ""
}
