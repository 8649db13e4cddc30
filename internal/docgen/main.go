// Docgen writes the pages of the manual that follow from the code: the reference of the command
// line, and the JSON Schemas of Keelson's own kinds.
package main

//go:generate go run . ../../docs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/keelson-dev/keelson/internal/cli"
)

func main() {
	docs := os.Args[1]
	if err := errors.Join(os.WriteFile(filepath.Join(docs, "reference", "cli.md"), reference(cli.NewCommand()), 0o644), writeSchemas(filepath.Join(docs, "schemas"))); err != nil {
		fmt.Fprintln(os.Stderr, "docgen:", err)
		os.Exit(1)
	}
}
