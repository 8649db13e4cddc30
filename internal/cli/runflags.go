package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/notify"
	"github.com/keelson-dev/keelson/internal/operator"
	"github.com/keelson-dev/keelson/internal/workflow"
)

// parseRunFlags checks flags as `keelson run` would in its pod.
func parseRunFlags(args []string) (*workflow.OperatorFlags, error) {
	parsed, root := &workflow.OperatorFlags{Values: map[string]string{}}, &cobra.Command{}
	run := runCommandFor(newConnection(root), &parsed.Settings)
	root.AddCommand(run)
	err := run.ParseFlags(append([]string{"--default-job-image=" + workflow.OwnImage}, args...))
	flags := run.Flags()
	if err == nil {
		err = run.ValidateArgs(flags.Args())
	}
	if err == nil {
		err = run.PreRunE(run, nil)
	}
	if err == nil {
		err = notify.CheckAddress(flags.Lookup(eventsFlag).Value.String())
	}
	parsed.APIs, _ = flags.GetStringSlice("apis")
	if err == nil {
		_, err = operator.Select(workflow.Frontends(workflow.Settings{}), parsed.APIs)
	}
	if err != nil {
		return nil, fmt.Errorf("the operator's flags: %w; see 'keelson run --help'", err)
	}
	flags.VisitAll(func(flag *pflag.Flag) { parsed.Values[flag.Name] = flag.Value.String() })
	return parsed, nil
}

// givenFlags writes out the flags that were set, but for those that say how the process is reached and connected.
func givenFlags(flags *pflag.FlagSet) (given []string) {
	flags.Visit(func(flag *pflag.Flag) {
		value := flag.Value.String()
		if kind := flag.Value.Type(); kind == "stringSlice" || kind == "stringToString" {
			value = value[1 : len(value)-1] // pflag prints these in brackets.
		}
		if flag.Name == eventsFlag {
			value = fault.HideLogins(value)
		}
		if !slices.Contains([]string{"kubeconfig", "context", "http-address", "log-format"}, flag.Name) {
			given = append(given, "--"+flag.Name+"="+value)
		}
	})
	return given
}
