package helmchart

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	helmv1 "github.com/keelson-dev/keelson/api/helm/v1"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/object"
)

// Where klipper-helm finds its inputs.
const (
	valuesDir     = "/config"
	contentDir    = "/chart"
	contentSuffix = ".tgz.base64"
	authDir       = "/auth"
	caDir         = "/ca-files"
	caFile        = "ca-file.pem"
	homeDir       = "/home/klipper-helm"
	dockerDir     = homeDir + "/.docker"
	dockerFile    = "config.json"
)

// Variables that only Keelson's image reads.
const (
	envRetry         = "KEELSON_RETRY"
	envAllowDataLoss = "KEELSON_ALLOW_DATA_LOSS"
)

const controlPlaneRole = "node-role.kubernetes.io/control-plane"

var proxyVariables = []string{"all_proxy", "ALL_PROXY", "http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY"}

var bootstrapTolerations = []corev1.Toleration{
	{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule},
	{Key: corev1.TaintNodeNetworkUnavailable, Effect: corev1.TaintEffectNoSchedule},
	{Key: "node.cloudprovider.kubernetes.io/uninitialized", Operator: corev1.TolerationOpEqual, Value: "true", Effect: corev1.TaintEffectNoSchedule},
	{Key: "CriticalAddonsOnly", Operator: corev1.TolerationOpExists},
	{Key: "node-role.kubernetes.io/etcd", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute},
	{Key: controlPlaneRole, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
	{Key: "node-role.kubernetes.io/master", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
}

// job wraps a pod, and marks it with the hash of itself and of its other inputs.
func (j *jobs) job(prefix string, pod corev1.PodSpec, inputs ...any) *batchv1.Job {
	backOffLimit := ptr.Deref(j.chart.Spec.BackOffLimit, defaultBackOffLimit)
	digest := object.Digest(backOffLimit, pod, inputs)
	pod.Containers[0].Env = append(pod.Containers[0].Env, corev1.EnvVar{Name: "CONFIG_HASH", Value: hashLabel(digest)})
	return &batchv1.Job{
		TypeMeta: metav1.TypeMeta{APIVersion: batchv1.SchemeGroupVersion.String(), Kind: object.Job.Kind}, ObjectMeta: j.meta(prefix),
		Spec: batchv1.JobSpec{
			BackoffLimit: &backOffLimit,
			// A second pod would take the first one's pending revision for abandoned.
			PodReplacementPolicy: ptr.To(batchv1.Failed),
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{
					Labels:      map[string]string{helmv1.LabelChart: j.chart.Name},
					Annotations: map[string]string{helmv1.AnnotationConfigHash: "SHA256=" + strings.ToUpper(digest[len("sha256:"):])},
				},
				Spec: pod,
			},
		},
	}
}

// pod has all that uninstalling needs. It mounts nothing of the user's, which may be gone by then.
func (j *jobs) pod(allowDataLoss bool, args ...string) corev1.PodSpec {
	spec := &j.chart.Spec
	container := corev1.Container{
		Name: "helm", Image: j.image(), ImagePullPolicy: corev1.PullIfNotPresent, Env: j.environment(allowDataLoss),
		Resources: *j.options.Resources, TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		SecurityContext: cmp.Or(spec.SecurityContext, &corev1.SecurityContext{
			AllowPrivilegeEscalation: ptr.To(false), ReadOnlyRootFilesystem: ptr.To(true),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}),
	}
	for _, arg := range args {
		container.Args = append(container.Args, literal(arg))
	}
	pod := corev1.PodSpec{
		Containers: []corev1.Container{container}, RestartPolicy: corev1.RestartPolicyOnFailure,
		ServiceAccountName: cmp.Or(spec.ServiceAccountName, accountPrefix+j.chart.Name),
		NodeSelector:       map[string]string{corev1.LabelOSStable: "linux"}, Tolerations: j.options.Tolerations,
		SecurityContext: cmp.Or(spec.PodSecurityContext, &corev1.PodSecurityContext{
			RunAsNonRoot: ptr.To(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		}),
	}
	// Outside kube-system, GKE refuses a pod of this class unless a quota names it.
	if spec.Bootstrap || j.chart.Namespace == metav1.NamespaceSystem {
		pod.PriorityClassName = "system-cluster-critical"
	}
	if spec.Bootstrap {
		pod.HostNetwork, pod.Tolerations = true, slices.Concat(bootstrapTolerations, pod.Tolerations)
		maps.Copy(pod.NodeSelector, j.options.BootstrapSelector)
	}
	memory := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}
	for _, folder := range []string{"helm", "cache", "config"} {
		mount(&pod, "klipper-"+folder, path.Join(homeDir, "."+folder), memory)
	}
	mount(&pod, "tmp", "/tmp", memory)
	j.restrict(&pod)
	return pod
}

// literal keeps the kubelet from expanding a user's text.
func literal(text string) string {
	if !strings.Contains(text, "$$") && !strings.Contains(text, "$(") {
		return text
	}
	return strings.ReplaceAll(text, "$", "$$")
}

func mount(pod *corev1.PodSpec, name, at string, source corev1.VolumeSource) {
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: at})
}

func (j *jobs) environment(allowDataLoss bool) []corev1.EnvVar {
	spec := overridden(j.chart.Spec, &j.config)
	var env []corev1.EnvVar
	always := func(name string, value any) {
		env = append(env, corev1.EnvVar{Name: name, Value: literal(fmt.Sprint(value))})
	}
	ifSet := func(name, value string) {
		if value != "" {
			always(name, value)
		}
	}
	chart := spec.Chart
	if spec.Repo != "" && !strings.Contains(chart, "://") {
		chart = j.chart.Name + "/" + chart // The repository is added under the release's name.
	}
	always("NAME", j.chart.Name)
	always("VERSION", spec.Version)
	always("REPO", spec.Repo)
	always("HELM_DRIVER", cmp.Or(spec.Driver, helmv1.HelmDriverSecret))
	always("CHART_NAMESPACE", j.chart.Namespace)
	always("CHART", chart)
	always("HELM_VERSION", spec.HelmVersion)
	always("TARGET_NAMESPACE", cmp.Or(spec.TargetNamespace, j.chart.Namespace))
	always("AUTH_PASS_CREDENTIALS", spec.AuthPassCredentials)
	always("INSECURE_SKIP_TLS_VERIFY", spec.InsecureSkipTLSVerify)
	always("PLAIN_HTTP", spec.PlainHTTP)
	always(envFailurePolicy, spec.FailurePolicy)
	always("SERVER_SIDE", spec.ServerSide)
	always("FORCE_CONFLICTS", spec.ForceConflicts)
	always("EXPECTED_RELEASE_REVISION", "") // Any will do, since no other Job runs beside this one.
	if spec.Timeout != nil {
		always("TIMEOUT", spec.Timeout.Duration)
	}
	if spec.Bootstrap {
		always("KUBERNETES_SERVICE_HOST", "127.0.0.1")
		always("KUBERNETES_SERVICE_PORT", j.options.APIServerPort)
		always("BOOTSTRAP", true)
	}
	for _, name := range proxyVariables {
		ifSet(name, os.Getenv(name))
	}
	ifSet(envRetry, j.chart.Annotations[keelsonv1.AnnotationRetry])
	if allowDataLoss {
		always(envAllowDataLoss, true)
	}
	return env
}

func (j *jobs) installArgs() []string {
	spec, args := &j.chart.Spec, []string{"install"}
	if spec.TargetNamespace != "" {
		args = append(args, "--namespace", spec.TargetNamespace)
	}
	if spec.CreateNamespace {
		args = append(args, "--create-namespace")
	}
	if spec.TakeOwnership {
		args = append(args, "--take-ownership")
	}
	if spec.Version != "" {
		args = append(args, "--version", spec.Version)
	}
	for _, a := range assignments(spec.Set) {
		flag := "--set-string"
		if a.typed {
			flag = "--set"
		}
		args = append(args, flag, a.key+"="+a.text)
	}
	return args
}

func (j *jobs) installPod() corev1.PodSpec {
	spec, pod := &j.chart.Spec, j.pod(allowsDataLoss(j.chart), j.installArgs()...)
	configMap := func(name string) corev1.VolumeSource {
		return corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}}
	}
	mount(&pod, "values", valuesDir, corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: j.valuesFiles()}})
	mount(&pod, "content", contentDir, configMap(contentPrefix+j.chart.Name))
	if from := spec.AuthSecret; from != nil {
		mount(&pod, "auth", authDir, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: from.Name}})
	}
	if from := spec.RepoCAConfigMap; from != nil {
		mount(&pod, "ca-files", caDir, configMap(from.Name))
	}
	if from := spec.DockerRegistrySecret; from != nil {
		items := []corev1.KeyToPath{{Key: corev1.DockerConfigJsonKey, Path: dockerFile}}
		mount(&pod, "dockerconfig", dockerDir, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: from.Name, Items: items}})
	}
	return pod
}

// secretFileSuffix ends the name of a values file that comes from a user's Secret.
const secretFileSuffix = "ValuesSecret.yaml"

// valuesFiles names the files so that their lexical order is their precedence.
func (j *jobs) valuesFiles() []corev1.VolumeProjection {
	project := func(name string) *corev1.SecretProjection {
		return &corev1.SecretProjection{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
	}
	values := j.values()
	own := project(values.Name)
	sources := []corev1.VolumeProjection{{Secret: own}}
	if values.Data[repoCAKey] != nil {
		own.Items = append(own.Items, corev1.KeyToPath{Key: repoCAKey, Path: caFile})
	}
	for rank, from := range j.valuesSources() {
		file := func(index int, suffix string) string {
			return fmt.Sprintf("values-%d-%03d-%s-%s", rank, index, from.kind, suffix)
		}
		for index, field := range inlineFields {
			if key := from.kind + field; values.Data[key] != nil {
				own.Items = append(own.Items, corev1.KeyToPath{Key: key, Path: file(index, field+".yaml")})
			}
		}
		index := len(inlineFields)
		for _, secret := range from.secrets {
			if !usable(secret, values.Name) {
				continue
			}
			theirs := project(secret.Name)
			theirs.Optional = ptr.To(secret.IgnoreUpdates)
			for _, key := range secret.Keys {
				theirs.Items = append(theirs.Items, corev1.KeyToPath{Key: key, Path: file(index, secretFileSuffix)})
				index++
			}
			sources = append(sources, corev1.VolumeProjection{Secret: theirs})
		}
	}
	return sources
}
