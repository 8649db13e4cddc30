package main

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/cli"
)

func TestEveryCommandHasExamplesWithItsOwnFlags(t *testing.T) {
	for _, cmd := range visible(cli.NewCommand()) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for line := range strings.Lines(cmd.Example) {
			_, rest, _ := strings.Cut(line, "keelson ")
			rest, _, _ = strings.Cut(rest, " |")
			shown, args, err := cmd.Root().Find(strings.Fields(rest))
			if err == nil {
				err = shown.ParseFlags(args)
			}
			if err != nil {
				t.Errorf("the example %q: %v", strings.TrimSpace(line), err)
			}
		}
	}
}
