package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"sigs.k8s.io/yaml"
)

// format is the value of -o. It is empty for text.
type format string

// formatFlag is a format with the values that one command takes.
type formatFlag struct {
	*format
	choices []string
}

func (f formatFlag) String() string { return string(*f.format) }
func (f formatFlag) Type() string   { return "format" }

func (f formatFlag) Set(value string) error {
	if !slices.Contains(f.choices, value) {
		return errors.New("use " + either(f.choices))
	}
	*f.format = format(value)
	return nil
}

// register adds -o, which takes json, yaml and the command's own formats.
func (f *format) register(cmd *cobra.Command, own ...string) {
	choices := append([]string{"json", "yaml"}, own...)
	cmd.Flags().VarP(formatFlag{f, choices}, "output", "o", "print the result as "+either(choices))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

func either(choices []string) string {
	last := len(choices) - 1
	return strings.Join(choices[:last], ", ") + " or " + choices[last]
}

// print writes a result in the chosen format, or has text write it with its tabs aligned.
func (f *format) print(w io.Writer, result any, text func(io.Writer)) error {
	switch *f {
	case "json":
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(result)
	case "yaml":
		data, err := yaml.Marshal(result)
		if err == nil {
			_, err = w.Write(data)
		}
		return err
	}
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	text(table)
	return table.Flush()
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func usesColor(w io.Writer) bool {
	return isTerminal(w) && os.Getenv("TERM") != "dumb" && os.Getenv("NO_COLOR") == ""
}

// printable keeps text from a cluster or a file from moving the cursor or breaking a table.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
