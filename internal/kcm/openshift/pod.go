package openshift

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	podKey         = "pod.yaml"
	kubeconfig     = resourceDir + "/configmaps/controller-manager-kubeconfig/kubeconfig"
	sidecarConfig  = resourceDir + "/configmaps/kube-controller-cert-syncer-kubeconfig/kubeconfig"
	operatorBinary = "cluster-kube-controller-manager-operator"

	policyContainer   = "cluster-policy-controller"
	syncerContainer   = component + "-cert-syncer"
	recoveryContainer = component + "-recovery-controller"
	versionVariable   = "OPERATOR_IMAGE_VERSION"

	workloadAnnotation = "target.workload.openshift.io/management"
	workloadPreference = `{"effect": "PreferredDuringScheduling"}`
)

// installTrust runs before the controller manager.
const installTrust = `trusted=` + certDir + `/configmaps/trusted-ca-bundle/ca-bundle.crt
[[ ! -f $trusted ]] || cp -f "$trusted" /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem
cloud=` + resourceDir + `/configmaps/cloud-config/ca-bundle.pem
[[ ! -f $cloud ]] || export AWS_CA_BUNDLE=$cloud
`

func (p *planner) pod() error {
	args, err := p.controllerManagerArgs()
	if args == nil {
		return err
	}
	env, err := p.spec.ProxyEnv()
	if err != nil {
		return err
	}
	if !p.spec.UseMoreSecureServiceCA {
		env = append(env, corev1.EnvVar{Name: "OPENSHIFT_USE_VULNERABLE_LEGACY_SERVICE_CA_CRT", Value: "true"})
	}
	containers := containers(args, "-v="+p.spec.Verbosity())
	old := p.storedContainers(podRef, podKey)
	variables := map[string]string{component: "IMAGE", policyContainer: "CLUSTER_POLICY_CONTROLLER_IMAGE"}
	for i := range containers {
		c := &containers[i]
		if c.Image, err = p.image(cmp.Or(variables[c.Name], "OPERATOR_IMAGE"), old[c.Name].Image); err != nil {
			return err
		}
		if c.Name == recoveryContainer {
			c.Env = append(c.Env, corev1.EnvVar{Name: versionVariable, Value: p.choose(p.Getenv(versionVariable), valueOf(old[c.Name].Env, versionVariable))})
		}
		c.Env = append(c.Env, env...)
	}
	text, err := yaml.Marshal(staticPod(containers))
	stored, readErr := p.data(podRef)
	if err = errors.Join(err, readErr); err == nil {
		p.write(podRef, map[string]string{
			podKey: string(text), "forceRedeploymentReason": p.spec.ForceRedeploymentReason, "version": p.choose(p.Version, stored["version"]),
		}, nil)
	}
	return err
}

// controllerManagerArgs returns nil while there is no stored configuration to take flags from.
func (p *planner) controllerManagerArgs() ([]string, error) {
	if _, err := UsesLegacyServiceCA(p.spec); err != nil {
		return nil, err
	}
	text, err := p.stored(configRef, configKey)
	if err == nil && text == "" && p.planned[configRef] == nil {
		err = fault.Waitf("waits for %s", configRef)
	}
	if err != nil || text == "" {
		return nil, err
	}
	layer, err := kcm.ParseLayer("", []byte(text))
	flags, flagsErr := kcm.FlagsOf(layer.Config)
	if err = cmp.Or(err, flagsErr); err != nil && p.Awaits == configRef {
		return nil, nil // It is being replaced.
	} else if err != nil {
		return nil, fmt.Errorf("%s of %s: %w", configKey, configRef, err)
	}
	tls, tlsErr := p.spec.TLSFlags()
	issued, err := p.hasServingCert()
	if err = cmp.Or(tlsErr, err); err != nil {
		return nil, err
	}

	args := []string{
		"--openshift-config=" + resourceDir + "/configmaps/config/" + configKey,
		"--kubeconfig=" + kubeconfig, "--authentication-kubeconfig=" + kubeconfig, "--authorization-kubeconfig=" + kubeconfig,
		"--client-ca-file=" + clientCA, "--requestheader-client-ca-file=" + certDir + "/configmaps/aggregator-client-ca/" + bundleKey,
		"-v=" + p.spec.Verbosity(),
	}
	if issued {
		args = append(args, "--tls-cert-file="+servingCert, "--tls-private-key-file="+servingKey)
	}
	for _, arg := range slices.Concat(flags.Args(), tls.Args()) {
		args = append(args, kcm.Literal(arg))
	}
	return args, nil
}

// choose prefers this process's value to the stored one, unless another process does the writing.
func (p *planner) choose(own, stored string) string {
	if p.Foreign {
		return cmp.Or(stored, own)
	}
	return cmp.Or(own, stored)
}

// image never lets a placeholder reach the cluster, which would roll it out.
func (p *planner) image(variable, stored string) (string, error) {
	if image := p.choose(p.Getenv(variable), stored); image != "" {
		return image, nil
	} else if p.Preview {
		return "${" + variable + "}", nil
	}
	return "", fault.Stallf("has no image; set %s in Keelson's environment", variable)
}

// storedContainers is empty unless the ConfigMap holds a pod.
func (p *planner) storedContainers(ref object.Ref, key string) map[string]corev1.Container {
	var pod corev1.Pod
	data, _ := p.data(ref)
	_ = yaml.Unmarshal([]byte(data[key]), &pod) // What cannot be read is written afresh.
	byName := map[string]corev1.Container{}
	for _, c := range pod.Spec.Containers {
		byName[c.Name] = c
	}
	return byName
}

func valueOf(env []corev1.EnvVar, name string) string {
	if at := slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == name }); at >= 0 {
		return env[at].Value
	}
	return ""
}

func containers(args []string, verbosity string) []corev1.Container {
	const namespace = "--namespace=$(POD_NAMESPACE)"
	manager := container(component, "60m", "200Mi", afterPortIsFree(10257, installTrust, "hyperkube kube-controller-manager"), args...)
	serve(&manager, 10257, "")
	manager.SecurityContext = &corev1.SecurityContext{ReadOnlyRootFilesystem: ptr.To(false)}

	policy := sidecar(container(policyContainer, "10m", "200Mi", afterPortIsFree(10357, "", "cluster-policy-controller start"),
		"--config="+resourceDir+"/configmaps/cluster-policy-controller-config/"+configKey, "--kubeconfig="+kubeconfig, namespace, verbosity))
	serve(&policy, 10357, "localhost")

	syncer := sidecar(container(syncerContainer, "5m", "50Mi", []string{operatorBinary, "cert-syncer"},
		"--kubeconfig="+sidecarConfig, namespace, "--destination-dir="+certDir))

	recovery := sidecar(container(recoveryContainer, "5m", "50Mi", afterPortIsFree(9443, "", operatorBinary+" cert-recovery-controller"),
		"--kubeconfig="+sidecarConfig, namespace, "--listen=0.0.0.0:9443", verbosity))
	return []corev1.Container{manager, policy, syncer, recovery}
}

// afterPortIsFree returns a command that outwaits the process of the last revision. The script is
// fixed, and hands the container's arguments on untouched.
func afterPortIsFree(port int, prepare, program string) []string {
	script := fmt.Sprintf(`while [[ -n $(ss -Htan "sport = :%[1]d") ]]; do
  if ((SECONDS >= 180)); then echo "port %[1]d is still in use" >&2; exit 1; fi
  sleep 1
done
%sexec %s "$@"
`, port, prepare, program)
	return []string{"/bin/bash", "-euo", "pipefail", "-c", script, "start"}
}

func requests(cpu, memory string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)}}
}

func container(name, cpu, memory string, command []string, args ...string) corev1.Container {
	return corev1.Container{
		Name: name, Command: command, Args: args, Resources: requests(cpu, memory),
		ImagePullPolicy: corev1.PullIfNotPresent, TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		VolumeMounts: []corev1.VolumeMount{{Name: "resource-dir", MountPath: resourceDir}, {Name: "cert-dir", MountPath: certDir}},
	}
}

// scratch is what a container with a read-only root may write to.
var scratch = []corev1.VolumeMount{
	{Name: "tmp-dir", MountPath: "/tmp"},
	{Name: "ca-trust-dir", MountPath: "/etc/pki/ca-trust/extracted/pem"},
	{Name: "var-run-kubernetes", MountPath: "/var/run/kubernetes"},
}

func sidecar(c corev1.Container) corev1.Container {
	from := func(path string) *corev1.EnvVarSource {
		return &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: path}}
	}
	c.Env = []corev1.EnvVar{{Name: "POD_NAME", ValueFrom: from("metadata.name")}, {Name: "POD_NAMESPACE", ValueFrom: from("metadata.namespace")}}
	c.VolumeMounts = append(c.VolumeMounts, scratch...)
	c.SecurityContext = &corev1.SecurityContext{ReadOnlyRootFilesystem: ptr.To(true)}
	return c
}

func serve(c *corev1.Container, port int32, host string) {
	probe := func(delay, timeout int32) *corev1.Probe {
		get := &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Host: host, Port: intstr.FromInt32(port), Path: "healthz"}
		return &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: get}, InitialDelaySeconds: delay, TimeoutSeconds: timeout}
	}
	c.Ports = []corev1.ContainerPort{{ContainerPort: port}}
	c.StartupProbe, c.LivenessProbe, c.ReadinessProbe = probe(0, 3), probe(45, 10), probe(10, 10)
}

// staticPod leaves the word REVISION for OpenShift's installer to fill in.
func staticPod(containers []corev1.Container) *corev1.Pod {
	onHost := func(name, folder string) corev1.Volume {
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: resourceDir + "/" + folder}}}
	}
	volumes := []corev1.Volume{onHost("resource-dir", component+"-pod-REVISION"), onHost("cert-dir", component+"-certs")}
	for _, mount := range scratch {
		volumes = append(volumes, corev1.Volume{Name: mount.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
	return &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Name: component, Namespace: TargetNamespace,
			Labels:      map[string]string{"app": component, component: "true", "revision": "REVISION"},
			Annotations: map[string]string{"kubectl.kubernetes.io/default-container": component, workloadAnnotation: workloadPreference},
		},
		Spec: corev1.PodSpec{
			Containers: containers, Volumes: volumes, HostNetwork: true,
			Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			// A kubelet resolves no class for a static pod, and would stop it first at shutdown.
			PriorityClassName: "system-node-critical", Priority: ptr.To[int32](2000001000),
		},
	}
}
