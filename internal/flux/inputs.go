package flux

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/source"
)

// Inputs reads the objects that an add-on refers to in one namespace, and notes in its Unit what
// must stay secret and what its owner should know.
type Inputs struct {
	Env       addon.Env
	Namespace string
	Unit      *addon.Unit
}

// Warn adds a warning about a field of the spec.
func (in Inputs) Warn(message string, field ...string) {
	path := append([]string{"spec"}, field...)
	in.Unit.Warnings = append(in.Unit.Warnings, addon.Warning{Field: path, Message: strings.Join(path, ".") + " " + message})
}

// ErrMissing is in the wait for an object that does not exist.
var ErrMissing = errors.New("does not exist")

// Require decodes an object, or returns a wait for it.
func (in Inputs) Require(ctx context.Context, kind, name string, into any) error {
	ref := object.Ref{Kind: kind, Namespace: in.Namespace, Name: name}
	found, err := in.Env.Get(ctx, ref)
	if found != nil {
		return fault.Stall(found.Decode(into))
	}
	return cmp.Or(err, fault.WithCause(fault.Missing(ref), fault.Waitf("waits for %s, which %w", ref, ErrMissing)))
}

// DecodeStored decodes the add-on as the cluster has it, if it does. Unlike a manifest, that has a generation and a status.
func (in Inputs) DecodeStored(ctx context.Context, into any) error {
	stored, err := in.Env.Stored(ctx)
	if stored == nil {
		return err
	}
	return fault.Stall(stored.Decode(into))
}

// Secret returns the data of a Secret, or nothing for a nil reference.
func (in Inputs) Secret(ctx context.Context, ref *meta.LocalObjectReference) (map[string][]byte, error) {
	if ref == nil {
		return nil, nil
	}
	var secret corev1.Secret
	err := in.Require(ctx, object.Secret.Kind, ref.Name, &secret)
	return secret.Data, err
}

// SkipsLogin is addon.SkipsLogin for an object in the namespace.
func (in Inputs) SkipsLogin(ctx context.Context, kind, name string, access *source.Access) bool {
	return addon.SkipsLogin(ctx, in.Env, object.Ref{Kind: kind, Namespace: in.Namespace, Name: name}, access)
}

// LoginSecret is Secret for one that the fetch may go without, which it then notes in access.
func (in Inputs) LoginSecret(ctx context.Context, ref *meta.LocalObjectReference, access *source.Access) (map[string][]byte, error) {
	if ref != nil && in.SkipsLogin(ctx, object.Secret.Kind, ref.Name, access) {
		return nil, nil
	}
	return in.Secret(ctx, ref)
}

// Access reads a source's credentials, certificates and proxy from the Secrets that it names.
func (in Inputs) Access(ctx context.Context, login, certificates, proxy *meta.LocalObjectReference) (source.Access, error) {
	var skipped source.Access
	data, loginErr := in.LoginSecret(ctx, login, &skipped)
	tls, tlsErr := in.LoginSecret(ctx, certificates, &skipped)
	via, proxyErr := in.Secret(ctx, proxy)
	if certificates == nil {
		tls = data
	}
	access := source.Access{
		Username: string(data["username"]), Password: string(data["password"]), BearerToken: string(data["bearerToken"]),
		SSHIdentity: data["identity"], KnownHosts: data["known_hosts"], DockerConfig: data[corev1.DockerConfigJsonKey],
		CA: First(tls, "ca.crt", "caFile"), ClientCert: First(tls, "tls.crt", "certFile"), ClientKey: First(tls, "tls.key", "keyFile"),
		Unread: skipped.Unread,
	}
	in.Unit.Secrets = append(in.Unit.Secrets, access.Password, access.BearerToken, string(via["password"]))
	err := cmp.Or(loginErr, tlsErr, proxyErr)
	if err == nil && proxy != nil {
		access.Proxy, err = proxyURL(proxy.Name, via)
	}
	return access, fault.WithReason(sourcev1.AuthenticationFailedReason, err)
}

func proxyURL(secret string, data map[string][]byte) (string, error) {
	address, err := url.Parse(strings.TrimSpace(string(data["address"])))
	if err != nil || address.Host == "" {
		return "", fault.Stallf("Secret %s must hold the proxy's URL under the key address", secret)
	}
	if username := string(data["username"]); username != "" {
		address.User = url.UserPassword(username, string(data["password"]))
	}
	return address.String(), nil
}

// First returns the value of the first of the keys that a Secret has.
func First(data map[string][]byte, keys ...string) []byte {
	for _, key := range keys {
		if len(data[key]) > 0 {
			return data[key]
		}
	}
	return nil
}

// RepositoryAccess reads how to reach a HelmRepository.
func (in Inputs) RepositoryAccess(ctx context.Context, lockdown Lockdown, spec sourcev1.HelmRepositorySpec) (source.Access, error) {
	access, err := in.Access(ctx, spec.SecretRef, spec.CertSecretRef, nil)
	access.PassCredentials, access.PlainHTTP = spec.PassCredentials, spec.Insecure
	if err == nil && IsCloud(spec.Provider) && spec.Type == sourcev1.HelmRepositoryTypeOCI && spec.SecretRef == nil {
		err = in.RegistryLogin(ctx, lockdown, spec.Provider, "", &access)
	}
	return access, err
}
