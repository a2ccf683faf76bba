package sqltext

import (
	"regexp"
	"slices"
	"strings"
)

var (
	sqlToken = regexp.MustCompile(`(?s)--[^\n\r]*|/\*.*?\*/|'[^']*'|"[^"]*"|\x60[\pL\d_ ]+\x60|\$\d+|[\pL_][\pL\d_$]*|\S`)
	sqlName  = regexp.MustCompile(`^["\x60\pL_]|^[^\x00-\x7f]`)
	// On MySQL a # starts a comment, so a quote after it starts no string.
	hashOpensText = regexp.MustCompile(`#[^>\n][^\n]*(?:['"]|/\*)`)

	// Words that change data or lock rows, and marks that start text which the
	// tokens above would misread.
	notInRead = strings.Fields("insert update delete merge into $ ` ' \"")

	// The words that may stand before a parenthesis: keywords, types, and built-in
	// functions that change nothing.
	harmless = strings.Fields(`
		all and any array as between by case cast distinct else except exists filter from group having ilike in intersect
		join lateral like limit materialized not offset on or over row select some then union using values when where
		char decimal numeric timestamp timestamptz varchar
		array_agg avg bool_and bool_or count every group_concat max min string_agg sum total
		dense_rank first_value lag last_value lead rank row_number
		coalesce greatest ifnull iif least nullif abs ceil floor mod power round trunc
		btrim char_length concat concat_ws instr left length lower ltrim position replace right rtrim split_part
		starts_with substr substring trim upper
		age date date_part date_trunc datetime extract julianday make_interval now strftime to_char to_timestamp unixepoch
		array_length array_position cardinality generate_series unnest current_setting
		json_agg json_build_object json_extract jsonb_agg jsonb_array_elements jsonb_build_object row_to_json to_json to_jsonb
		statement_timestamp
		against binary convert index match if field find_in_set hex unhex bin_to_uuid uuid_to_bin repeat substring_index
		curdate date_add date_format date_sub datediff from_unixtime timestampdiff unix_timestamp utc_timestamp
		year month day hour minute second microsecond
		json_array json_arrayagg json_contains json_length json_object json_objectagg json_unquote`)
)

// IsPlainRead reports whether sql is one SELECT that changes and locks nothing.
// In doubt it is not.
func IsPlainRead(sql string) bool {
	if sql = strings.ToLower(sql); !strings.Contains(sql, "select") {
		return false
	}
	tokens, ok := tokenize(sql)
	if !ok || len(tokens) < 2 || tokens[0] != "select" && tokens[0] != "with" {
		return false
	}
	for i := 1; i < len(tokens); i++ {
		token, previous := tokens[i], tokens[i-1]
		switch {
		case slices.Contains(notInRead, token), previous == ";":
			return false
		case token == "share" && (previous == "for" || previous == "key"), token == "mode" && previous == "share":
			return false
		case token == "for" && previous == "value": // MariaDB's NEXT VALUE FOR advances a sequence
			return false
		case token == "(" && sqlName.MatchString(previous) && !isHarmless(tokens[:i]):
			return false
		}
	}
	return true
}

// isHarmless judges the last of the tokens, a name before a parenthesis.
func isHarmless(tokens []string) bool {
	name, previous := tokens[len(tokens)-1], ""
	if len(tokens) > 1 {
		previous = tokens[len(tokens)-2]
	}
	namesColumns := previous == "as" || previous == "with" || previous == "recursive"
	return namesColumns || previous != "." && slices.Contains(harmless, name)
}

// tokenize drops comments. It gives up where databases disagree on where a
// comment or a string ends, and at the comments that MySQL runs.
func tokenize(sql string) (tokens []string, ok bool) {
	for _, token := range sqlToken.FindAllString(sql, -1) {
		switch {
		case strings.HasPrefix(token, "/*") && strings.Contains(token[2:], "/*"), strings.HasPrefix(token, "/*!"), strings.HasPrefix(token, "/*m!"):
			return nil, false
		case strings.HasSuffix(token, `\'`), strings.HasSuffix(token, `\"`):
			return nil, false
		case strings.Contains(token, "\n") && hashOpensText.MatchString(sql):
			return nil, false
		case !strings.HasPrefix(token, "--") && !strings.HasPrefix(token, "/*"):
			tokens = append(tokens, token)
		}
	}
	return tokens, true
}
