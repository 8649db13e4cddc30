package calico

import (
	"path"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const (
	csiDriverName      = "csi.tigera.io"
	csiContainer       = "calico-csi"
	registrarContainer = "csi-node-driver-registrar"
)

func (c *Computed) csiDriver() bool { return c.Spec.KubeletVolumePluginPath != noPath }

// csi returns the driver that gives a pod a socket to the Felix on its node.
func (r renderer) csi() []KubeObject {
	if !r.csiDriver() {
		return nil
	}
	driver := &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{Name: csiDriverName},
		Spec:       storagev1.CSIDriverSpec{PodInfoOnMount: new(true), VolumeLifecycleModes: []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecycleEphemeral}},
	}
	support := []KubeObject{driver, &corev1.ServiceAccount{ObjectMeta: named(CSIName)}}
	if r.on(operatorv1.ProviderOpenShift) {
		driver.Labels = map[string]string{"security.openshift.io/csi-ephemeral-volume-profile": "restricted"}
		support = append(support,
			&rbacv1.Role{ObjectMeta: named(CSIName), Rules: []rbacv1.PolicyRule{useSecurityContext("privileged")}},
			&rbacv1.RoleBinding{ObjectMeta: named(CSIName), RoleRef: roleRef("Role", CSIName), Subjects: subjects(CSIName)})
	}
	return r.own(append(support, r.daemonSet(CSIName, r.csiPod()))...)
}

func (r renderer) csiPod() corev1.PodTemplateSpec {
	kubelet := path.Clean(r.Spec.KubeletVolumePluginPath)
	socketDir := path.Join(kubelet, "plugins", csiDriverName)

	var driverEnv, registrarEnv environment
	driverEnv.set("LOG_LEVEL", "warn")
	driverEnv.setField("KUBE_NODE_NAME", "spec.nodeName")
	registrarEnv.set("ADDRESS", "/csi/csi.sock")
	registrarEnv.set("DRIVER_REG_SOCK_PATH", path.Join(socketDir, "csi.sock"))
	registrarEnv.setField("KUBE_NODE_NAME", "spec.nodeName")

	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"name": CSIName}},
		Spec: corev1.PodSpec{
			PriorityClassName: nodeCritical,
			Tolerations:       tolerateAll(),
			Affinity:          r.realNodes(),
			Containers: []corev1.Container{{
				Name: csiContainer, Image: r.image(csiImage), Env: driverEnv, SecurityContext: asRoot(),
				Args:         []string{"--nodeid=$(KUBE_NODE_NAME)", "--loglevel=$(LOG_LEVEL)"},
				VolumeMounts: []corev1.VolumeMount{mountBothWays("kubelet-dir", kubelet), mount("socket-dir", "/csi"), mount("varrun", "/var/run")},
			}, {
				Name: registrarContainer, Image: r.image(registrarImage), Env: registrarEnv, SecurityContext: asRoot(),
				Args:         []string{"--v=5", "--csi-address=$(ADDRESS)", "--kubelet-registration-path=$(DRIVER_REG_SOCK_PATH)"},
				VolumeMounts: []corev1.VolumeMount{mount("registration-dir", "/registration"), mount("socket-dir", "/csi")},
			}},
			Volumes: []corev1.Volume{
				hostVolume("kubelet-dir", kubelet, corev1.HostPathDirectory),
				hostVolume("registration-dir", path.Join(kubelet, "plugins_registry"), corev1.HostPathDirectory),
				hostVolume("socket-dir", socketDir, corev1.HostPathDirectoryOrCreate),
				hostVolume("varrun", "/var/run", corev1.HostPathUnset),
			},
		},
	}
}
