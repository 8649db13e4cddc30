package calico

import (
	"cmp"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const (
	flexContainer      = "flexvol-driver"
	bootstrapContainer = "ebpf-bootstrap"
	cniContainer       = "install-cni"

	flexDriverDir = "nodeagent~uds"
	// bestEffortFlag lets the bootstrap container fail on a host that cannot run eBPF.
	bestEffortFlag = "-best-effort"

	birdTemplatesName = "bird-templates"
	bgpLayoutName     = "bgp-layout"
	bgpLayoutKey      = "earlyNetworkConfiguration"
	bgpLayoutPath     = "/etc/calico/early-networking.yaml"
)

func (c *Computed) flexVolume() bool { return c.Spec.FlexVolumePath != noPath }

// node returns calico-node, which runs Felix and BIRD on every host, and the ConfigMaps that it reads.
func (r renderer) node() []KubeObject {
	override := overrideOf(r.Spec.CalicoNodeDaemonSet).Spec.Template.Spec
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Annotations: r.nodeAnnotations()},
		Spec: corev1.PodSpec{
			HostNetwork:                   true,
			PriorityClassName:             nodeCritical,
			TerminationGracePeriodSeconds: new(int64(5)),
			Tolerations:                   tolerateAll(),
			Affinity:                      r.realNodes(),
			// The cluster's DNS runs on the network that this pod has yet to bring up.
			DNSPolicy:      cmp.Or(override.DNSPolicy, r.inherited.DNSPolicy, corev1.DNSDefault),
			DNSConfig:      cmp.Or(override.DNSConfig, r.inherited.DNSConfig),
			HostAliases:    r.facts.goldmaneAlias(),
			InitContainers: r.nodeInitContainers(),
			Containers:     []corev1.Container{r.nodeContainer()},
			Volumes:        r.nodeVolumes(),
		},
	}
	var configMaps []KubeObject
	for _, input := range []struct {
		name string
		data map[string]string
	}{
		{cniConfigName, r.cniConfig()},
		{birdTemplatesName, r.facts.input(birdTemplatesName)},
		{bgpLayoutName, r.facts.input(bgpLayoutName)},
	} {
		if len(input.data) > 0 {
			configMaps = append(configMaps, &corev1.ConfigMap{ObjectMeta: named(input.name), Data: input.data})
			template.Annotations[hashPrefix+input.name] = hash(input.data)
		}
	}

	daemonSet := r.daemonSet(NodeName, template)
	daemonSet.Spec.UpdateStrategy = r.Spec.NodeUpdateStrategy
	record, err := json.Marshal(r.inherited)
	must(err)
	metav1.SetMetaDataAnnotation(&daemonSet.ObjectMeta, InheritedAnnotation, string(record))
	return r.own(append(configMaps, daemonSet)...)
}

func (r renderer) nodeAnnotations() map[string]string {
	annotations := union(r.certificates.nodeHashes(), scrape(r.Spec.NodeMetricsPort))
	if r.appArmorProfile != "" {
		annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+NodeName] = r.appArmorProfile
	}
	// BIRD reads its bind mode only at start.
	if bgp := r.facts.bgp.Get("", "default"); bgp != nil && bgp.Spec.BindMode != "" {
		annotations[hashPrefix+"bgp-bind-mode"] = hash(bgp.Spec.BindMode)
	}
	return annotations
}

func (r renderer) nodeInitContainers() []corev1.Container {
	var containers []corev1.Container
	if r.flexVolume() {
		containers = append(containers, corev1.Container{
			Name: flexContainer, Image: r.image(flexImage), SecurityContext: asRoot(),
			VolumeMounts: []corev1.VolumeMount{mount("flexvol-driver-host", "/host/driver")},
		})
	}
	containers = append(containers, r.bootstrapContainer())
	if r.calicoCNI() {
		containers = append(containers, r.cniInstaller())
	}
	return containers
}

// bootstrapContainer mounts the file systems that eBPF needs.
func (r renderer) bootstrapContainer() corev1.Container {
	command := []string{NodeName, "-init"}
	if !r.bpf() {
		command = append(command, bestEffortFlag)
	}
	var env environment
	if r.Spec.CalicoNetwork.BPFNetworkBootstrap == operatorv1.Enabled {
		env.setAny("KUBERNETES_SERVICE_IPS_PORTS", addressList(r.facts.apiServiceAddresses()))
		env.setAny("KUBERNETES_APISERVER_ENDPOINTS", addressList(r.facts.apiServerAddresses()))
	}
	env.setAny("CALICO_CGROUP_PATH", r.facts.liveFelix().Spec.CgroupV2Path)
	return corev1.Container{
		Name: bootstrapContainer, Image: r.image(nodeImage), Command: command, Env: env, SecurityContext: asRoot(),
		VolumeMounts: []corev1.VolumeMount{
			mountBothWays("sys-fs", "/sys/fs"),
			mountBothWays("var-run-calico", "/var/run/calico"),
			mountReadOnly("nodeproc", "/nodeproc"),
		},
	}
}

func (r renderer) nodeContainer() corev1.Container {
	const program = "/bin/calico-node"
	ready := run(program, "-felix-ready")
	if r.bgp() {
		ready = run(program, "-bird-ready", "-felix-ready")
	}
	return corev1.Container{
		Name:            NodeName,
		Image:           r.image(nodeImage),
		Env:             r.nodeEnv(),
		SecurityContext: asRoot(),
		VolumeMounts:    r.nodeMounts(),
		LivenessProbe:   probe(httpGet(r.healthPort(), "/liveness"), 60, 10),
		ReadinessProbe:  probe(ready, 10, 5),
		Lifecycle:       &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: run(program, "-shutdown").Exec}},
	}
}

func (r renderer) nodeVolumes() []corev1.Volume {
	volumes := []corev1.Volume{
		hostVolume("bpffs", "/sys/fs/bpf", corev1.HostPathDirectory),
		hostVolume("lib-modules", "/lib/modules", corev1.HostPathUnset),
		hostVolume("nodeproc", "/proc", corev1.HostPathUnset),
		hostVolume("policysync", "/var/run/nodeagent", corev1.HostPathDirectoryOrCreate),
		hostVolume("sys-fs", "/sys/fs", corev1.HostPathDirectoryOrCreate),
		hostVolume("var-lib-calico", "/var/lib/calico", corev1.HostPathDirectoryOrCreate),
		hostVolume("var-run-calico", "/var/run/calico", corev1.HostPathDirectoryOrCreate),
		hostVolume("xtables-lock", "/run/xtables.lock", corev1.HostPathFileOrCreate),
		secretVolume(nodePairName),
		configMapVolume(BundleName),
	}
	if r.calicoCNI() {
		volumes = append(volumes,
			hostVolume("cni-bin-dir", r.Spec.CNI.BinDir, corev1.HostPathDirectoryOrCreate),
			hostVolume("cni-net-dir", r.Spec.CNI.ConfDir, corev1.HostPathUnset),
			hostVolume("cni-log-dir", cniLogDir, corev1.HostPathUnset))
	}
	if r.flexVolume() {
		volumes = append(volumes, hostVolume("flexvol-driver-host", r.Spec.FlexVolumePath+flexDriverDir, corev1.HostPathDirectoryOrCreate))
	}
	for _, name := range []string{birdTemplatesName, bgpLayoutName} {
		if len(r.facts.input(name)) > 0 {
			volumes = append(volumes, configMapVolume(name))
		}
	}
	return volumes
}

func (r renderer) nodeMounts() []corev1.VolumeMount {
	mounts := append(r.certificates.bundleMounts(),
		mount("bpffs", "/sys/fs/bpf"),
		mountReadOnly("lib-modules", "/lib/modules"),
		mountReadOnly(nodePairName, "/"+nodePairName),
		mount("policysync", "/var/run/nodeagent"),
		mount("var-lib-calico", "/var/lib/calico"),
		mount("var-run-calico", "/var/run/calico"),
		mount("xtables-lock", "/run/xtables.lock"),
	)
	if r.calicoCNI() {
		mounts = append(mounts, mount("cni-log-dir", cniLogDir), mount("cni-net-dir", cniConfMount))
	}
	for _, key := range sortedKeys(r.facts.input(birdTemplatesName)) {
		mounts = append(mounts, mountFile(birdTemplatesName, key, "/etc/calico/confd/templates/"+key))
	}
	if len(r.facts.input(bgpLayoutName)) > 0 {
		mounts = append(mounts, mountFile(bgpLayoutName, bgpLayoutKey, bgpLayoutPath))
	}
	return mounts
}
