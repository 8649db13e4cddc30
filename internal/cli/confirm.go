package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/object"
)

var errNotConfirmed = errors.New("not confirmed; nothing was changed")

// confirmation holds the flag of a command that asks before it deletes.
type confirmation struct{ yes bool }

func (c *confirmation) registerYes(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask before deleting")
}

// asks reports whether there is a person to ask.
func (c *confirmation) asks(cmd *cobra.Command) bool {
	return !c.yes && isTerminal(cmd.InOrStdin()) && isTerminal(cmd.ErrOrStderr())
}

// confirmObjects lists the objects that are about to be deleted, and asks if there are any.
func confirmObjects(cmd *cobra.Command, refs []object.Ref) error {
	if len(refs) == 0 {
		return nil
	}
	printDeletions(cmd.ErrOrStderr(), "", refs)
	return confirmDeletion(cmd)
}

func printDeletions(w io.Writer, indent string, refs []object.Ref) {
	for _, ref := range refs {
		fmt.Fprintf(w, "%s- %s\n", indent, printable(ref.String()))
	}
}

func confirmDeletion(cmd *cobra.Command) error { return ask(cmd, "This deletes objects. Go on?") }

// ask returns errNotConfirmed unless the answer is yes. No timeout applies to it.
func ask(cmd *cobra.Command, question string) error {
	fmt.Fprintf(cmd.ErrOrStderr(), "\n%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // No answer is a no.
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-cmd.Context().Done():
		fmt.Fprintln(cmd.ErrOrStderr())
	case said := <-answer:
		if slices.Contains([]string{"y", "yes"}, said) {
			return nil
		}
	}
	return errNotConfirmed
}
