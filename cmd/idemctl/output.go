package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/idemgen/idemgen/runtime/admin"
	"github.com/idemgen/idemgen/runtime/idempotent"
)

// printable quotes text that a terminal could obey, or that would not show as it
// is. Clients choose keys and labels, and an operator must be able to read them.
func printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unprintable) || text != strings.TrimSpace(text) {
		return strconv.Quote(text)
	}
	return text
}

func unprintable(r rune) bool { return !unicode.IsPrint(r) }

// printableLines is printable for a message, whose own layout is kept.
func printableLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = printable(strings.TrimSpace(line))
	}
	return strings.Join(lines, "\n  ")
}

// writeJSON also escapes what encoding/json leaves raw, such as C1 controls and
// direction overrides. They occur only inside strings.
func writeJSON[T any](w io.Writer, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	var line strings.Builder
	for _, r := range string(data) {
		if !unprintable(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&line, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(w, line.String())
	return err
}

func writeTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// A layout is how values of one type look in a table.
type layout[T any] struct {
	heading string // the columns' names, with spaces between
	cells   func(T) []string
}

// table prints nothing for no values.
func (l layout[T]) table(w io.Writer, values []T) error {
	if len(values) == 0 {
		return nil
	}
	rows := [][]string{strings.Fields(l.heading)}
	for _, v := range values {
		rows = append(rows, l.cells(v))
	}
	return writeTable(w, rows)
}

// print writes a command's result, in the form that was asked for.
func (l layout[T]) print(a *app, values []T) error {
	if !a.json {
		return l.table(a.out, values)
	}
	for _, v := range values {
		if err := writeJSON(a.out, v); err != nil {
			return err
		}
	}
	return nil
}

// A listed is an entry with what a script would otherwise have to compute.
type listed struct {
	admin.Entry
	KeyDigest string `json:"key_digest"`
	Cause     string `json:"cause,omitempty"`
}

func listedOf(entries ...admin.Entry) []listed {
	all := make([]listed, len(entries))
	for i, e := range entries {
		all[i] = listed{e, idempotent.KeyDigest(e.Key), e.CauseID()}
	}
	return all
}

var entryLayout = layout[listed]{"SCOPE KEY DIGEST OPERATION STATE AGE CAUSE LABEL", func(e listed) []string {
	return []string{e.Scope, e.Key, e.KeyDigest, e.Operation, string(e.State), age(e.Age), cmp.Or(e.Cause, "-"), e.Label}
}}

func age(d time.Duration) string { return d.Truncate(time.Second).String() }

func numbers[N int | int64](first string, values ...N) []string {
	cells := []string{first}
	for _, n := range values {
		cells = append(cells, strconv.FormatInt(int64(n), 10))
	}
	return cells
}

func records(n int) string {
	if n == 1 {
		return "1 record"
	}
	return strconv.Itoa(n) + " records"
}
