// Package cli is Keelson's command line. It parses flags and prints; the work happens in the packages below it.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/keelson-dev/keelson/internal/startup"
)

// exitError ends the program with a specific code and prints nothing.
type exitError struct{ code int }

func (e exitError) Error() string { return fmt.Sprintf("exit status %d", e.code) }

func init() {
	startup.ResumeGCSoon()
	// Each group of --help is in the order in which its commands are used.
	cobra.EnableCommandSorting = false
}

// Main runs the command named by the process's arguments and returns its exit code.
// The first interrupt cancels the command's context; a second one kills the process.
func Main() int {
	// Libraries log through these, and Helm's warnings can quote values.
	slog.SetDefault(slog.New(slog.DiscardHandler))
	klog.SetSlogLogger(slog.Default())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return execute(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := NewCommand()
	root.SetArgs(routeHelmJob(args))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	printError(stderr, err.Error())
	return 1
}

// NewCommand returns the tree of commands.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "keelson",
		Short:         "Bring a Kubernetes cluster's add-ons to ready, in order, and keep them there",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})
	root.PersistentFlags().Bool(allWarningsFlag, false, "print every warning and note, without grouping similar ones")
	c := newConnection(root)
	addGroup(root, "Start a folder", newInitCommand(), newImportCommand(c))
	addGroup(root, "Check a folder", newValidateCommand(c), newRenderCommand(c), newDiffCommand(c), newOutdatedCommand(c), newSandboxCommand())
	addGroup(root, "Change a cluster", newPlanCommand(c), newApplyCommand(c), newDeleteCommand(c), newFleetCommand(c), newCertsCommand(c))
	addGroup(root, "See what is running", newStatusCommand(c), newWhyCommand(c), newGraphCommand(c), newHistoryCommand(c), newUICommand(c))
	addGroup(root, "Recover an add-on", newRollbackCommand(c), newRetryCommand(c), newSuspendCommand(c), newResumeCommand(c))
	addGroup(root, "Cross an air gap", newBundleCommand(c), newImagesCommand(c))
	addGroup(root, "Run the operator", newInstallCommand(c), newTakeoverCommand(c), newRunCommand(c), newUninstallCommand(c))
	root.AddCommand(newVersionCommand(), newHelmJobCommand(c), newInstallOnNodeCommand())
	return root
}

// addGroup adds commands that --help lists under one title.
func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}
