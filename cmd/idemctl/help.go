package main

import "embed"

//go:embed help
var helpFiles embed.FS

// help returns the description of a command.
func help(command string) string {
	text, err := helpFiles.ReadFile("help/" + command + ".txt")
	if err != nil {
		panic(err) // every run builds every command, so any test finds this
	}
	return string(text)
}
