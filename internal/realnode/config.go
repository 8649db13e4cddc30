//go:build linux

package realnode

import (
	"embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

const (
	serviceCIDR = "10.96.0.0/12"
	etcdURL     = "http://" + IP + ":2379"
	apiPort     = ":6443"

	containerdConfig = stateDir + "/containerd.toml"
	kubeadmConfig    = stateDir + "/kubeadm.yaml"
	patchDir         = stateDir + "/patches"
	// kubeletConfig is named as a drop-in, so that it can also be laid over the file that kubeadm writes.
	kubeletConfig = stateDir + "/kubelet.conf.d/guest.conf"
)

// certificateKey encrypts the certificates that kubeadm init uploads for kubeadm join.
var certificateKey = strings.Repeat("0", 64)

//go:embed config
var configFiles embed.FS

// writeConfig fills in the configuration files of the node that has an address.
func writeConfig(address string) error {
	version, err := kubernetesVersion()
	if err != nil {
		return err
	}
	plugins, err := pluginDir()
	if err != nil {
		return err
	}
	values := map[string]string{
		"ip": address, "endpoint": IP + apiPort, "serviceCIDR": serviceCIDR, "version": version, "registry": registry, "busybox": busybox,
		"etcd": etcdURL, "certificateKey": certificateKey, "patchDir": patchDir,
		"configDir": ConfigDir, "stateDir": stateDir, "cniDir": cniDir, "pluginDir": plugins,
	}
	for name, file := range map[string]string{
		"kubeadm.yaml": kubeadmConfig, "kubelet.yaml": kubeletConfig, "containerd.toml": containerdConfig,
		"kube-controller-manager.yaml": patchDir + "/kube-controller-manager.yaml",
	} {
		template, err := configFiles.ReadFile("config/" + name)
		if err != nil {
			return err
		}
		content := os.Expand(string(template), func(key string) string { return values[key] })
		if err := writeFile(file, []byte(content)); err != nil {
			return err
		}
	}
	return os.Mkdir(ManifestDir, 0o755)
}

func writeFile(file string, content []byte) error {
	return errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, content, 0o600))
}

// kubernetesVersion is kubeadm's own, without a suffix.
func kubernetesVersion() (string, error) {
	version, err := output(exec.Command("kubeadm", "version", "--output=short"))
	if err != nil {
		return "", err
	}
	return strings.FieldsFunc(version, func(r rune) bool { return r == '-' || r == '+' })[0], nil
}

func pluginDir() (string, error) {
	for _, dir := range []string{"/usr/lib/cni", "/opt/cni/bin"} {
		if _, err := os.Stat(filepath.Join(dir, "bridge")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the CNI plugins are in neither /usr/lib/cni nor /opt/cni/bin")
}
