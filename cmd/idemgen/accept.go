package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const usualDirective = "//go:generate go tool idemgen"

var (
	checkFlag = regexp.MustCompile(`^--?check(=|$)`)
	plainWord = regexp.MustCompile(`^[\w./:,=@+-]+$`)
)

// goGenerateLine returns the line that go generate is running, or "" if it is not.
func goGenerateLine() string {
	number, err := strconv.Atoi(os.Getenv("GOLINE"))
	if err != nil || os.Getenv("GOFILE") == "" {
		return ""
	}
	text, _ := os.ReadFile(filepath.Base(os.Getenv("GOFILE"))) // a script may have changed the folder
	if lines := strings.Split(string(text), "\n"); number > 0 && number <= len(lines) {
		return lines[number-1]
	}
	return usualDirective
}

// acceptCommand returns this run again with -accept, to be pasted into a shell. go
// generate runs in the package's folder, which need not be where the user is.
func (c command) acceptCommand(args []string) string {
	words := strings.Fields(c.directive)
	end := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(filepath.Base(word), "idemgen") })
	if end < 1 {
		words, end = strings.Fields(usualDirective), 3
	}
	words = slices.Concat(words[1:end+1], []string{"-accept"}, slices.DeleteFunc(slices.Clone(args), checkFlag.MatchString))
	if c.directive == "" {
		return shellLine(words...)
	}
	dir, _ := filepath.Abs(c.dir) // Generate has done the same
	if words[0] == "go" {
		return shellLine(slices.Insert(words, 1, "-C", dir)...)
	}
	return "(" + shellLine("cd", dir) + " && " + shellLine(words...) + ")"
}

func shellLine(words ...string) string {
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
