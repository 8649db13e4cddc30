package workflow

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/keelson-dev/keelson/internal/operator"
)

// RegisterKustomizationFlags adds the flags that the operator shares with the commands that read a folder.
func (s *Settings) RegisterKustomizationFlags(flags *pflag.FlagSet) {
	const undefined = "treat Kustomizations' undefined variables as empty; =false rejects them (default: as the repository's Flux)"
	options := &s.Kustomization
	flags.VarPF(optionalBool{&options.AllowUndefined}, "allow-undefined-variables", "", undefined).NoOptDefVal = "true"
	flags.BoolVar(&options.NoRemoteResources, "no-remote-bases", false, "reject remote resources in Kustomizations")
	flags.StringVar(&options.AgeSecret, "sops-age-secret", "", "NAMESPACE/NAME of Kustomizations' default decryption Secret")
	flags.StringVar(&options.VaultConfigMap, "sops-vault-configmap", "", "NAMESPACE/NAME of the ConfigMap listing Vaults for service account login")
}

// RegisterOperatorFlags adds those flags of the operator that the cluster's commands follow.
func (s *Settings) RegisterOperatorFlags(flags *pflag.FlagSet) {
	operator.RegisterLockdownFlags(flags, &s.Lockdown)
	flags.BoolVar(&s.HelmRelease.Helm3Defaults, "helm3-defaults", false, "for HelmReleases, install client-side and do not post-render hooks, like older Flux")
	s.RegisterKustomizationFlags(flags)
	s.Klusterlet.Register(flags)
}

// followOperator takes on the flags of the cluster's last operator, so that a command builds what the operator
// would. The session's own settings go first, but for the tenant flags and a hub's images.
func (s *Session) followOperator(ctx context.Context) error {
	own, flags := s.settings, pflag.NewFlagSet("run", pflag.ContinueOnError)
	s.settings.RegisterOperatorFlags(flags)
	err := operator.ReadPublishedFlags(ctx, s.Cluster, flags)
	options := &s.settings.Kustomization
	options.AllowUndefined = cmp.Or(own.Kustomization.AllowUndefined, options.AllowUndefined)
	options.NoRemoteResources = own.Kustomization.NoRemoteResources || options.NoRemoteResources
	options.AgeSecret = cmp.Or(own.Kustomization.AgeSecret, options.AgeSecret)
	options.VaultConfigMap = cmp.Or(own.Kustomization.VaultConfigMap, options.VaultConfigMap)
	s.settings.HelmRelease.Helm3Defaults = own.HelmRelease.Helm3Defaults || s.settings.HelmRelease.Helm3Defaults
	if flags.NFlag() > 0 {
		s.Frontends = Frontends(s.settings)
	}
	return err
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
