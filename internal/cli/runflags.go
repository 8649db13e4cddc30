package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keelson-dev/keelson/internal/operator"
)

// runFlags are the operator's flags, as another command reads them.
type runFlags struct {
	*pflag.FlagSet
	settings operator.Settings
	// apis is empty for an operator that serves them all.
	apis []string
}

// parseRunFlags checks flags as `keelson run` would in its pod.
func parseRunFlags(args []string) (*runFlags, error) {
	parsed, root := &runFlags{}, &cobra.Command{}
	run := runCommandFor(newConnection(root), &parsed.settings)
	root.AddCommand(run)
	err := run.ParseFlags(append([]string{"--default-job-image=" + ownImage}, args...))
	parsed.FlagSet = run.Flags()
	if err == nil {
		err = run.ValidateArgs(parsed.Args())
	}
	if err == nil {
		err = run.PreRunE(run, nil)
	}
	parsed.apis, _ = parsed.GetStringSlice("apis")
	if err == nil {
		_, err = operator.Select(operator.Frontends(operator.Settings{}), parsed.apis)
	}
	if err != nil {
		return nil, fmt.Errorf("the operator's flags: %w; see 'keelson run --help'", err)
	}
	return parsed, nil
}

// ownImage stands for the image that the chart tells the operator of.
const ownImage = "keelson"

// givenFlags writes out the flags that were set, but for those that say how the process is reached and connected.
func givenFlags(flags *pflag.FlagSet) (given []string) {
	flags.Visit(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if kind := flag.Value.Type(); kind == "stringSlice" || kind == "stringToString" {
			value = value[1 : len(value)-1] // pflag prints these in brackets.
		}
		if !slices.Contains([]string{"kubeconfig", "context", "http-address", "log-format"}, flag.Name) {
			given = append(given, "--"+flag.Name+"="+value)
		}
	})
	return given
}

// lacks returns those of the wanted flags that have another value here.
func (r *runFlags) lacks(wanted []string) []string {
	return slices.DeleteFunc(slices.Clone(wanted), func(text string) bool {
		name, value, _ := strings.Cut(strings.TrimPrefix(text, "--"), "=")
		flag := r.Lookup(name)
		return flag != nil && flag.Value.String() == value
	})
}

// shellWords joins arguments so that a person can paste them.
func shellWords(args []string) string {
	words := slices.Clone(args)
	for i, word := range words {
		if word == "" || needsQuotes.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

var needsQuotes = regexp.MustCompile(`[^\w=,./:@-]`)
