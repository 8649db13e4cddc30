package installer

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/pki"
)

const probePrefix = "keelson-probe-"

// work is a small job for whichever controller manager leads. Its health check passes without any.
type work struct {
	name   string
	remove func(context.Context, string, metav1.DeleteOptions) error
	key    []byte
	// issued is the certificate that was signed, if that was the job.
	issued *x509.Certificate
	done   bool
}

func (w *work) tidy(ctx context.Context) { tidy(ctx, w.name, w.remove) }

// check asks for the work, and passes once it is done. It is a CSR wherever the manifest has those signed.
func (w *work) check(ctx context.Context, in *installer, manifest *kubeadm.Manifest) (err error) {
	switch {
	case w.done:
	case signs(manifest):
		err = w.checkCSR(ctx, in.api)
	case runs(manifest, "replicaset", "replicaset-controller"):
		err = w.checkReplicaSet(ctx, in)
	}
	w.done = err == nil
	return err
}

func signs(manifest *kubeadm.Manifest) bool {
	return manifest.Flag("cluster-signing-cert-file")+manifest.Flag("cluster-signing-kube-apiserver-client-cert-file") != "" &&
		runs(manifest, "csrsigning", "certificatesigningrequest-signing-controller")
}

// runs reports whether a controller that is on by default, given by its names, is on.
func runs(manifest *kubeadm.Manifest, names ...string) bool {
	if len(manifest.Values("controllers")) == 0 {
		return true
	}
	listed := strings.Split(strings.Join(manifest.Values("controllers"), ","), ",")
	for _, item := range listed {
		if name, off := strings.CutPrefix(item, "-"); slices.Contains(names, name) {
			return !off
		}
	}
	return slices.Contains(listed, "*")
}

func (w *work) checkCSR(ctx context.Context, a *api) error {
	requests := a.CertificatesV1().CertificateSigningRequests()
	if w.name == "" {
		request, key, err := newCSR()
		if err == nil {
			request, err = requests.Create(ctx, request, metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
		w.name, w.remove, w.key = request.Name, requests.Delete, key
	}
	request, err := requests.Get(ctx, w.name, metav1.GetOptions{})
	if err == nil && len(request.Status.Conditions) == 0 {
		request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
			Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "KeelsonProbe",
		}}
		request, err = requests.UpdateApproval(ctx, w.name, request, metav1.UpdateOptions{})
	}
	if err != nil {
		return err
	}
	pair := pki.Pair{Cert: request.Status.Certificate, Key: w.key}
	if w.issued = pair.Leaf(); w.issued == nil {
		return errors.New("the leading controller manager has not signed a test CSR")
	}
	return a.accepts(ctx, a.anonymous.Host, pair)
}

func newCSR() (*certificatesv1.CertificateSigningRequest, []byte, error) {
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, nil, err
	}
	parsed, err := keyutil.ParsePrivateKeyPEM(key)
	if err != nil {
		return nil, nil, err
	}
	request, err := certutil.MakeCSR(parsed, &pkix.Name{CommonName: probeUser}, nil, nil)
	return &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: probePrefix},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: request, SignerName: certificatesv1.KubeAPIServerClientSignerName, ExpirationSeconds: ptr.To(int32(probeLifetime.Seconds())),
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}, key, err
}

// checkReplicaSet serves clusters that sign nothing. The set has no replicas, and only has to be noticed.
func (w *work) checkReplicaSet(ctx context.Context, in *installer) error {
	sets := in.api.AppsV1().ReplicaSets(kubeadm.Namespace)
	if w.name == "" {
		labels := map[string]string{kubeadm.InstallerLabel: probePrefix + in.ID()}
		set, err := sets.Create(ctx, &appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{GenerateName: probePrefix, OwnerReferences: in.owner(ctx)},
			Spec: appsv1.ReplicaSetSpec{Replicas: ptr.To[int32](0), Selector: &metav1.LabelSelector{MatchLabels: labels}, Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "none", Image: "none"}}},
			}},
		}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		w.name, w.remove = set.Name, sets.Delete
	}
	set, err := sets.Get(ctx, w.name, metav1.GetOptions{})
	if err == nil && set.Status.ObservedGeneration == 0 {
		return fmt.Errorf("the leading controller manager has not noticed the test ReplicaSet %s", w.name)
	}
	return err
}
