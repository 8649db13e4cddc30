package kubeadm

import (
	"encoding/json"
	"fmt"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// InstallerName is that of the installers' ServiceAccount and roles, and the start of their pods' names.
	InstallerName = "keelson-installer"
	// InstallerCommand is the subcommand that an installer runs.
	InstallerCommand = "install-on-node"
	// InstallerLabel marks the installers' pods, with InstallerName as its value.
	InstallerLabel = "app.kubernetes.io/name"
	// LedgerKey is the key of the ledger in its ConfigMap.
	LedgerKey = "ledger.yaml"

	orderAnnotation = "keelson.dev/order"
)

// All is in kube-system: a pod needs a ServiceAccount and the ConfigMap of the cluster's CA, and in a
// new namespace only a working controller manager provides that.
var (
	LedgerRef        = object.NewRef(object.ConfigMap, Namespace, "keelson-controller-manager")
	SignerRef        = object.NewRef(object.Secret, Namespace, "keelson-csr-signer")
	KubeadmConfigRef = object.NewRef(object.ConfigMap, Namespace, "kubeadm-config")
)

// Objects returns what is to be in the cluster. The ledger, the signer and kubeadm's configuration are merge patches.
func (s Step) Objects() []runtime.Object {
	objects := append(rights(), &corev1.ConfigMap{
		TypeMeta: core("ConfigMap"), ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: LedgerRef.Name},
		Data: map[string]string{LedgerKey: s.Ledger.String()},
	})
	if pair := s.NewSigner; pair != nil {
		objects = append(objects, &corev1.Secret{
			TypeMeta: core("Secret"), ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: SignerRef.Name}, Type: corev1.SecretTypeTLS,
			Data: map[string][]byte{corev1.TLSCertKey: append([]byte{}, pair.Cert...), corev1.TLSPrivateKeyKey: append([]byte{}, pair.Key...)},
		})
	}
	if s.ClusterConfiguration != "" {
		objects = append(objects, &corev1.ConfigMap{
			TypeMeta: core("ConfigMap"), ObjectMeta: metav1.ObjectMeta{Namespace: Namespace, Name: KubeadmConfigRef.Name},
			Data: map[string]string{ClusterConfigurationKey: s.ClusterConfiguration},
		})
	}
	if job := s.Ledger.Job; job != nil {
		objects = append(objects, job.pod())
	}
	return objects
}

func core(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func rights() []runtime.Object {
	kind := func(name string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: name}
	}
	rule := func(group, resource, verbs string, names ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: strings.Fields(verbs), ResourceNames: names}
	}
	role := func(kind string) rbacv1.RoleRef {
		return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: InstallerName}
	}
	local, global := metav1.ObjectMeta{Namespace: Namespace, Name: InstallerName}, metav1.ObjectMeta{Name: InstallerName}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: Namespace, Name: InstallerName}}
	return []runtime.Object{
		&corev1.ServiceAccount{TypeMeta: core(rbacv1.ServiceAccountKind), ObjectMeta: local},
		&rbacv1.Role{TypeMeta: kind("Role"), ObjectMeta: local, Rules: []rbacv1.PolicyRule{
			rule("", "pods", "get create delete"),
			rule("", "secrets", "get", SignerRef.Name),
			rule("apps", "replicasets", "get create delete"),
			rule("coordination.k8s.io", "leases", "get update", ControllerManager),
		}},
		&rbacv1.RoleBinding{TypeMeta: kind("RoleBinding"), ObjectMeta: local, RoleRef: role("Role"), Subjects: subjects},
		&rbacv1.ClusterRole{TypeMeta: kind("ClusterRole"), ObjectMeta: global, Rules: []rbacv1.PolicyRule{
			rule(certificatesv1.GroupName, "certificatesigningrequests", "get create delete"),
			rule(certificatesv1.GroupName, "certificatesigningrequests/approval", "update"),
			rule(certificatesv1.GroupName, "signers", "approve", certificatesv1.KubeAPIServerClientSignerName),
		}},
		&rbacv1.ClusterRoleBinding{TypeMeta: kind("ClusterRoleBinding"), ObjectMeta: global, RoleRef: role("ClusterRole"), Subjects: subjects},
	}
}

func podName(order Order, serial int) string {
	what := string(order.Task)
	if order.Task == Install {
		what = fmt.Sprint(order.Revision)
	}
	name := fmt.Sprintf("%s-%s-%.*s", InstallerName, what, validation.DNS1123SubdomainMaxLength-50, order.Node)
	return fmt.Sprintf("%s-%d", strings.TrimRight(name, ".-"), serial)
}

// pod is bare and bound to its node, so that it starts and restarts with neither controllers nor a scheduler.
func (j *Job) pod() *corev1.Pod {
	order, _ := json.Marshal(j.Order) // It holds only plain values.
	return &corev1.Pod{
		TypeMeta: core("Pod"),
		ObjectMeta: metav1.ObjectMeta{
			Namespace: Namespace, Name: j.Pod,
			Labels: map[string]string{InstallerLabel: InstallerName}, Annotations: map[string]string{orderAnnotation: j.ID()},
		},
		Spec: corev1.PodSpec{
			NodeName: j.Node, HostNetwork: true, RestartPolicy: corev1.RestartPolicyOnFailure, ServiceAccountName: InstallerName,
			PriorityClassName: "system-node-critical", Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			Volumes: []corev1.Volume{{Name: "kubernetes", VolumeSource: corev1.VolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: string(j.Dir), Type: ptr.To(corev1.HostPathDirectory)},
			}}},
			Containers: []corev1.Container{{
				Name: "installer", Image: j.Image, ImagePullPolicy: corev1.PullIfNotPresent,
				Args:                     []string{InstallerCommand, kcm.Literal(string(order))},
				VolumeMounts:             []corev1.VolumeMount{{Name: "kubernetes", MountPath: string(j.Dir)}},
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
					corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("64Mi"),
				}},
				// Root owns the files, so it needs no capability.
				SecurityContext: &corev1.SecurityContext{
					RunAsUser: ptr.To[int64](0), ReadOnlyRootFilesystem: ptr.To(true), AllowPrivilegeEscalation: ptr.To(false),
					Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}, SELinuxOptions: &corev1.SELinuxOptions{Type: "spc_t"},
				},
			}},
		},
	}
}
