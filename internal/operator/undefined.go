package operator

import (
	"strconv"

	"github.com/spf13/pflag"
)

// RegisterUndefinedFlag adds --allow-undefined-variables, which leaves allow as it is unless it is given.
func RegisterUndefinedFlag(flags *pflag.FlagSet, allow **bool) {
	const usage = "in Kustomizations, read an undefined variable as empty text, or with =false refuse it (default: as the repository's own Flux does)"
	flags.VarPF(optionalBool{allow}, "allow-undefined-variables", "", usage).NoOptDefVal = "true"
}

// optionalBool is a switch that tells false from absent.
type optionalBool struct{ value **bool }

func (optionalBool) Type() string     { return "bool" }
func (optionalBool) IsBoolFlag() bool { return true }
func (b optionalBool) String() string { return strconv.FormatBool(*b.value != nil && **b.value) }

func (b optionalBool) Set(text string) error {
	value, err := strconv.ParseBool(text)
	*b.value = &value
	return err
}
