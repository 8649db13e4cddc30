package installer

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/pki"
)

// readSigner returns the order's signer. Any other has not been through the steps before this one.
func (in *installer) readSigner(ctx context.Context) (pki.Pair, error) {
	secret, err := in.api.CoreV1().Secrets(kubeadm.Namespace).Get(ctx, kubeadm.SignerRef.Name, metav1.GetOptions{})
	if err != nil {
		return pki.Pair{}, err
	}
	pair := pki.FromSecret(secret)
	if leaf := pair.Leaf(); leaf == nil || pki.Fingerprint(leaf) != in.Signer {
		return pki.Pair{}, failf(kubeadm.InstallerFailed, "%s has been changed", kubeadm.SignerRef)
	}
	return pair, nil
}

// trust adds the signers to the node's client CAs. The API server restarts only to be pointed at that file.
func (in *installer) trust(ctx context.Context) error {
	var probe pki.Pair
	accepted := func(ctx context.Context, server *kubeadm.Manifest) error {
		if probe.Cert == nil || time.Now().After(probe.Leaf().NotAfter) {
			signer, err := in.readSigner(ctx)
			if err != nil {
				return err
			}
			profile := pki.Profile{CommonName: probeUser, Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, Lifetime: probeLifetime}
			if probe, err = pki.Issue(signer, profile, time.Now()); err != nil {
				return failf(kubeadm.InstallerFailed, "%v; is the node's clock right?", err)
			}
		}
		return in.api.accepts(ctx, addressOf(server), probe)
	}
	if in.record.Swap == nil {
		server, text, err := in.readManifest(kubeadm.APIServer)
		if err != nil {
			return err
		}
		if err := in.writeClientCA(server.Own().Flag("client-ca-file")); err != nil {
			return failf(kubeadm.InstallerFailed, "%v", err)
		}
		if server.Flag("client-ca-file") == in.Dir.ClientCA() {
			return in.await(ctx, "the API server to trust the signer", func(ctx context.Context) error { return accepted(ctx, server) })
		}
		if err := in.replace(ctx, kubeadm.APIServer, server, text, server.Trusting(in.Dir, stamp())); err != nil {
			return err
		}
	}
	return in.judge(ctx, func(ctx context.Context, server *kubeadm.Manifest) error {
		// A restart while etcd or the old process is busy is no fault of this change, so only the deadline counts.
		if err := in.serving(ctx, server, time.Time{}); err != nil {
			return err
		}
		return accepted(ctx, server)
	})
}

// writeClientCA only ever adds to the bundle, and drops what has expired. The node's own CA file stays
// as it is: it is also what pods verify the API server with, which no CSR signer may vouch for.
func (in *installer) writeClientCA(own string) error {
	if !strings.HasPrefix(own, in.Dir.PKI()+"/") {
		return fmt.Errorf("the API server's --client-ca-file is %q, and not in %s", own, in.Dir.PKI())
	}
	var bundles []pki.Bundle
	for _, file := range []string{own, in.Dir.ClientCA()} {
		text, err := os.ReadFile(file)
		if errors.Is(err, fs.ErrNotExist) && file != own {
			continue
		} else if err != nil {
			return err
		}
		bundle, err := pki.ParseBundle(text)
		if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		bundles = append(bundles, bundle)
	}
	signers, err := pki.ParseBundle([]byte(in.Bundle))
	if err != nil {
		return fmt.Errorf("the order's signers: %w", err)
	}
	in.Log.Info("writing the client CAs", "file", in.Dir.ClientCA())
	return writeFile(in.Dir.ClientCA(), pki.Merge(time.Now(), append(bundles, signers)...).PEM())
}

// sign replaces the signer's file, which the controller manager reads again without a restart.
func (in *installer) sign(ctx context.Context) error {
	var signer pki.Pair
	if err := in.await(ctx, kubeadm.SignerRef.String(), func(ctx context.Context) (err error) {
		signer, err = in.readSigner(ctx)
		return err
	}); err != nil {
		return err
	}
	if problem := pki.Check(signer, pki.Profile{CA: true}, nil, time.Now()); problem != nil {
		return failf(kubeadm.InstallerFailed, "by this node's clock the signer cannot be used: %v", problem)
	}
	in.Log.Info("writing the signer", "file", in.Dir.Signer())
	// Given a chain, the controller manager signs nothing.
	if err := writeFile(in.Dir.Signer(), slices.Concat(pki.Bundle{signer.Leaf()}.PEM(), signer.Key)); err != nil || !in.Prove {
		return err
	}
	manifest, _, err := in.readManifest(kubeadm.ControllerManager)
	if err != nil || !signs(manifest) {
		return err
	}
	var test work
	defer test.tidy(ctx)
	return in.await(ctx, "a certificate from the new signer", func(ctx context.Context) error {
		if err := test.check(ctx, in, manifest); err != nil || test.issued.CheckSignatureFrom(signer.Leaf()) == nil {
			return err
		}
		issuer := test.issued.Issuer.CommonName
		test.tidy(ctx)
		test = work{}
		return fmt.Errorf("the leader still signs as %q", issuer)
	})
}
