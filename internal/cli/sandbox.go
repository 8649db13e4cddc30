package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/workflow"
)

func newSandboxCommand() *cobra.Command {
	var opts sandbox.Options
	cmd := &cobra.Command{
		Use:   "sandbox [flags] [-- COMMAND [ARG...]]",
		Short: "Start a throwaway local cluster",
		Long: `Start a throwaway cluster on loopback: a real control plane with simulated nodes. It needs
neither root nor Docker. Pods become ready and Jobs complete, but no container runs.

With a command, run it with KUBECONFIG set and kubectl on its PATH, then stop and pass on
its exit code. Without one, run until interrupted.

To simulate trouble, give a pod the label ` + sandbox.SimulateLabel + ` with the value
hold, fail, image-pull or crash-loop.`,
		Example: `  keelson sandbox -- keelson apply -f examples/addons
  keelson sandbox --nodes 1 -- bash`,
		RunE: func(cmd *cobra.Command, args []string) error {
			opts.Progress = cmd.ErrOrStderr()
			return runSandbox(cmd, opts, args)
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().IntVar(&opts.Nodes, "nodes", sandbox.DefaultNodes, "number of simulated nodes")
	cmd.Flags().BoolVar(&opts.LoadBalancers, "load-balancers", false, "give LoadBalancer Services an address")
	cmd.Flags().BoolVar(&opts.StandIns, "stand-ins", false, "simulate webhooks, aggregated APIs, storage, load balancers and special nodes, and list the assumptions")
	cmd.Flags().StringVar(&opts.KubeVersion, "kube-version", "", "run this minor `version` of Kubernetes, such as 1.33, if available")
	cmd.Flags().StringVar(&opts.AuditLog, "audit-log", "", "append a JSON line for each API request to this `file`")
	return cmd
}

func runSandbox(cmd *cobra.Command, opts sandbox.Options, command []string) (err error) {
	// A mistyped command should not cost a cluster's start. The sandbox brings its own kubectl.
	if len(command) > 0 && command[0] != "kubectl" {
		if _, err := exec.LookPath(command[0]); err != nil {
			return err
		}
	}

	// Holding these signals to the end keeps a second Ctrl-C, or a closed terminal, from cutting the clean-up short.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, stopSignals()...)
	defer signal.Stop(signals)
	ctx, cancel := signal.NotifyContext(cmd.Context(), stopSignals()...)
	defer cancel()

	cluster, err := sandbox.Start(ctx, opts)
	if err != nil {
		if ctx.Err() != nil {
			return fmt.Errorf("the sandbox did not start: %w", context.Cause(ctx))
		}
		return err
	}
	defer func() {
		if stopErr := cluster.Stop(); stopErr != nil {
			fmt.Fprintf(cmd.ErrOrStderr(), "error: clean up the sandbox: %v\n", stopErr)
			err = cmp.Or[error](err, exitError{1})
		}
	}()
	defer printAssumptions(cmd, cluster)

	if len(command) == 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "Kubernetes %s is ready; kubectl is %s.\nRun this in another terminal, and press Ctrl-C here to stop:\n",
			cluster.Version, cluster.Kubectl)
		fmt.Fprintf(cmd.OutOrStdout(), "export KUBECONFIG=%s\n", workflow.ShellWords([]string{cluster.Kubeconfig}))
		return cluster.Wait(ctx)
	}

	child := cluster.Command(command[0], command[1:]...)
	child.Stdin, child.Stdout, child.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	code, err := cluster.Run(child, signals)
	if err == nil && code != 0 {
		return exitError{code}
	}
	return err
}

// printAssumptions has a time limit of its own, since it also runs after Ctrl-C.
func printAssumptions(cmd *cobra.Command, cluster *sandbox.Cluster) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(cmd.Context()), 10*time.Second)
	defer cancel()
	assumptions, err := cluster.Assumptions(ctx)
	if err != nil {
		fmt.Fprintf(cmd.ErrOrStderr(), "warning: %v\n", err)
	}
	for _, assumption := range assumptions {
		fmt.Fprintf(cmd.ErrOrStderr(), "note: %s %s\n", assumption.Object, assumption.Message)
	}
}

func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}
