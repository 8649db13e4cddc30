package helmimport

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	"github.com/keelson-dev/keelson/internal/manifest"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sops"
)

// SecretsMode says where a release's Secrets go.
type SecretsMode string

// The modes. Under SecretsEncrypted, the default, a Secret that has no SOPS rule goes nowhere.
const (
	SecretsEncrypted SecretsMode = "sops"
	SecretsInCluster SecretsMode = "cluster"
	SecretsInClear   SecretsMode = "clear"
)

// The names of a release's Secrets end in these.
const (
	valuesSuffix   = "-helm-values"
	loginSuffix    = "-helm-login"
	registrySuffix = "-helm-registry"
)

// encryptedNames are tried in turn for one that a SOPS rule matches.
var encryptedNames = []string{"secret.sops.yaml", "secret.yaml", "secrets.yaml", "secret.enc.yaml"}

const clearName = "secret.yaml"

// secretManifest is a Secret that a HelmChart needs.
type secretManifest struct {
	name string
	data map[string][]byte
}

// secretsOf returns the Secrets with a release's secret values, and with the login of its repository, which may be nil.
func secretsOf(r *installed, from *repository) (secrets []secretManifest, err error) {
	if len(r.values.secret) > 0 {
		text, err := manifest.EncodeValues(r.values.secret)
		if err != nil {
			return nil, err
		}
		secrets = append(secrets, secretManifest{r.Name + valuesSuffix, map[string][]byte{valuesFile: text}})
	}
	if from != nil && from.hasLogin() {
		data := map[string][]byte{
			corev1.BasicAuthUsernameKey: []byte(from.access.Username), corev1.BasicAuthPasswordKey: []byte(from.access.Password),
			corev1.TLSCertKey: from.access.ClientCert, corev1.TLSPrivateKeyKey: from.access.ClientKey,
		}
		maps.DeleteFunc(data, func(_ string, value []byte) bool { return len(value) == 0 })
		secrets = append(secrets, secretManifest{r.Name + loginSuffix, data})
	}
	return secrets, nil
}

// readSecret returns the data of the folder's Secret, or else of the cluster's. If no key opens it, it returns the Secret instead.
func (im *importer) readSecret(ctx context.Context, ref object.Ref) (data map[string]string, encrypted *unstructured.Unstructured, err error) {
	u := im.folder.secrets[ref].DeepCopy()
	if u == nil {
		if u, err = im.Cluster.Fetch(ctx, ref, "v1"); u == nil {
			return nil, nil, err
		}
	} else if err := im.folder.decrypt(u); errors.Is(err, sops.ErrNoKey) {
		return nil, u, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("%s cannot be decrypted: %w", ref, err)
	}
	return secretData(u.Object), nil, nil
}

// secretData returns the entries of a Secret's data and stringData as text.
func secretData(fields map[string]any) map[string]string {
	data := map[string]string{}
	for _, name := range []string{"data", "stringData"} {
		entries, _ := fields[name].(map[string]any)
		for key, entry := range entries {
			data[key], _ = entry.(string)
			if decoded, err := base64.StdEncoding.DecodeString(data[key]); name == "data" && err == nil {
				data[key] = string(decoded)
			}
		}
	}
	return data
}

// placement is what is to become of a release's Secrets.
type placement struct {
	namespace string
	// file, if set, holds them all. Otherwise absent lists those that the cluster lacks.
	file   *file
	absent []secretManifest
}

// planSecrets does all that can fail before anything is written. It refuses a Secret whose name the cluster has
// with other data, which applying would overwrite, or take for the release's values.
func (im *importer) planSecrets(ctx context.Context, r *installed, secrets []secretManifest) (placement, error) {
	p := placement{namespace: r.Namespace}
	for _, s := range secrets {
		live, err := im.Cluster.Typed.CoreV1().Secrets(r.Namespace).Get(ctx, s.name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			p.absent = append(p.absent, s)
		case err != nil:
			return p, err
		case !maps.EqualFunc(live.Data, s.data, bytes.Equal):
			return p, fmt.Errorf("the cluster has a Secret %s/%s with other data than the release needs; delete it if it is left from an earlier import, and import again", r.Namespace, s.name)
		}
	}
	if len(secrets) == 0 || im.Secrets == SecretsInCluster {
		return p, nil
	}
	var err error
	if p.file, err = im.secretsFile(r, secrets); err != nil || p.file == nil {
		return p, err
	}
	return p, p.file.checkFree()
}

// secretsFile returns nil if the Secrets would have to be in clear, and that was not asked for.
func (im *importer) secretsFile(r *installed, secrets []secretManifest) (*file, error) {
	var documents [][]byte
	for _, s := range secrets {
		data := map[string]any{}
		for key, value := range s.data {
			data[key] = string(value)
		}
		metadata := map[string]any{"name": s.name, "namespace": r.Namespace, "annotations": map[string]any{annotationImportedFrom: r.revisionText()}}
		document, err := manifest.EncodeValues(map[string]any{"apiVersion": "v1", "kind": object.Secret.Kind, "metadata": metadata, "stringData": data})
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
	dir, stream := im.folder.dirOf(r.Namespace, r.Name), bytes.Join(documents, []byte("---\n"))
	if im.folder.hasSecret(r.Namespace, r.Name+valuesSuffix) || im.folder.hasSecret(r.Namespace, r.Name+loginSuffix) {
		dir = filepath.Join(dir, secrets[0].name) // An earlier import has taken the file's name for the other Secret.
	}
	if im.Secrets == SecretsInClear {
		return &file{filepath.Join(dir, clearName), stream, 0o600}, nil
	}
	for _, name := range encryptedNames {
		rule, err := sops.RuleFor(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		} else if rule == nil {
			continue
		}
		encrypted, err := rule.EncryptSecrets(stream)
		if err != nil {
			return nil, err
		}
		return &file{filepath.Join(dir, name), encrypted, 0o644}, nil
	}
	return nil, nil
}

func (im *importer) placeSecrets(ctx context.Context, p placement, result *Result) error {
	if p.file != nil {
		created, err := p.file.create()
		if created {
			result.Outcome, result.Files = Imported, append(result.Files, p.file.name)
		}
		if created && im.Secrets == SecretsInClear {
			result.Warnings = append(result.Warnings, p.file.name+" holds secrets in clear; do not commit it")
		}
		return err
	}
	var missing []string
	for _, s := range p.absent {
		if im.Secrets != SecretsInCluster {
			missing = append(missing, s.name)
			continue
		}
		created := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: s.name}, Data: s.data}
		if _, err := im.Cluster.Typed.CoreV1().Secrets(p.namespace).Create(ctx, created, metav1.CreateOptions{}); err != nil {
			return fmt.Errorf("create Secret %s/%s: %w", p.namespace, s.name, err)
		}
		result.Outcome, result.CreatedSecrets = Imported, append(result.CreatedSecrets, s.name)
	}
	if len(missing) > 0 {
		result.Outcome = Incomplete
		result.Message = fmt.Sprintf("its HelmChart waits for Secret %s, which no SOPS rule covers; "+
			"add a rule to .sops.yaml and import again, or import with --secrets=cluster or --secrets=clear", strings.Join(missing, " and "))
	}
	return nil
}

// checkLogins tells the user to supply the logins that a HelmChart needs and that import does not have. A registry's
// is never copied, since it may come from a credential helper, and expire.
func (im *importer) checkLogins(ctx context.Context, chart *helmv1.HelmChart, result *Result) error {
	var ref *corev1.LocalObjectReference
	var advice string
	switch from := im.repositories.named(chart.Spec.Repo); {
	case chart.Spec.DockerRegistrySecret != nil:
		host, _, _ := strings.Cut(strings.TrimPrefix(chart.Spec.Chart, "oci://"), "/")
		ref = chart.Spec.DockerRegistrySecret
		advice = fmt.Sprintf("its registry needs a login; run: kubectl create secret docker-registry %s --namespace %s --docker-server %s --docker-username USER --docker-password PASSWORD",
			ref.Name, chart.Namespace, host)
	case from == nil || !from.hasLogin():
		ref, advice = chart.Spec.AuthSecret, "its repository needs a login; save one with helm repo add, and import again"
	}
	if ref == nil || im.folder.hasSecret(chart.Namespace, ref.Name) {
		return nil
	}
	if live, err := im.Cluster.Fetch(ctx, object.NewRef(object.Secret, chart.Namespace, ref.Name), "v1"); live != nil || err != nil {
		return err
	}
	if result.Message != "" {
		result.Message += ". Also, "
	}
	result.Outcome, result.Message = Incomplete, result.Message+advice
	return nil
}
