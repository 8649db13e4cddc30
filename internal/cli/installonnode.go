package cli

import (
	"encoding/json"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/kcm/installer"
	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
)

func newInstallOnNodeCommand() *cobra.Command {
	var options installer.Options
	var resultFile string
	cmd := &cobra.Command{
		Use:    kubeadm.InstallerCommand + " ORDER",
		Hidden: true,
		Short:  "Change a control-plane node's static pod, and roll back if that fails",
		Long: `This is what the installer pods of a KubeControllerManager run. ORDER is the JSON that the operator
wrote. Run again with the same order, it continues where it stopped.`,
		Example: `  keelson ` + kubeadm.InstallerCommand + ` "$ORDER"`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			order, err := kubeadm.ParseOrder(args[0])
			if err != nil {
				return err
			}
			options.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			result, err := installer.Run(cmd.Context(), order, options)
			if err != nil {
				return err
			}
			text, err := json.Marshal(result)
			if err == nil {
				err = os.WriteFile(resultFile, text, 0o600)
			}
			if err == nil && result.Reason != "" {
				err = errors.New(result.Cause)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&options.TokenFile, "token-file", "/var/run/secrets/kubernetes.io/serviceaccount/token", "file with the token for the API server")
	cmd.Flags().StringVar(&resultFile, "result-file", corev1.TerminationMessagePathDefault, "file to write the result to")
	return cmd
}
