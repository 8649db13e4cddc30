package operator

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/lease"
)

// RegisterLockdownFlags adds the tenant flags.
func RegisterLockdownFlags(flags *pflag.FlagSet, lockdown *addon.Lockdown) {
	flags.BoolVar(&lockdown.NoCrossNamespaceRefs, "no-cross-namespace-refs", false, "reject cross-namespace sources and tenants' cross-namespace keelson.dev/depends-on")
	flags.StringVar(&lockdown.DefaultServiceAccount, "default-service-account", "", "service account to impersonate for namespaced add-ons that name none")
	flags.StringVar(&lockdown.DefaultSourceAccount, "default-source-service-account", "", "default service account for sources' cloud identity")
	flags.StringVar(&lockdown.DefaultKubeconfigAccount, "default-kubeconfig-service-account", "", "default service account for kubeConfig.configMapRef's cloud identity")
	flags.StringVar(&lockdown.DefaultDecryptionAccount, "default-decryption-service-account", "", "default service account for decryption's cloud identity")
}

// ReadPublishedFlags sets flags to the values of the operator that last held the lease. They outlast
// it, or a command that runs while it restarts would install a tenant's chart with its user's rights.
// A user who may not read the lease cannot take it either, and so needs none.
func ReadPublishedFlags(ctx context.Context, c *cluster.Cluster, flags *pflag.FlagSet) error {
	stored, err := c.Fetch(ctx, lease.Ref, "")
	if apierrors.IsForbidden(err) {
		return nil
	}
	if stored == nil {
		return err
	}
	notice, err := readNotice(stored)
	if err != nil {
		return err
	}
	flags.ParseErrorsAllowlist.UnknownFlags = true
	if err := flags.Parse(notice.Flags); err != nil {
		return fmt.Errorf("read the operator's flags from the annotation %s of %s: %w", annotationNotice, lease.Ref, err)
	}
	return nil
}
