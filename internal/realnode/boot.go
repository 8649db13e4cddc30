//go:build linux

package realnode

import (
	"embed"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

//go:embed config
var configFiles embed.FS

var daemons = []string{"etcd", "containerd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet"}

func (n *Node) boot(options Options) {
	ctx := n.t.Context()
	n.must(writeConfig())
	n.launch("etcd", "--data-dir="+stateDir+"/etcd")
	n.launch("containerd", "--config="+stateDir+"/containerd.toml")
	for _, phase := range []string{"certs", "kubeconfig"} {
		n.run("kubeadm", "init", "phase", phase, "all", "--config", stateDir+"/kubeadm.yaml")
	}
	n.launch("kube-apiserver", apiServerArgs()...)
	n.connect()

	n.Await("containerd", func() error {
		_, err := output(exec.Command("ctr", "version"))
		return err
	})
	n.importBusybox()
	if !options.NoNetwork {
		n.must(os.WriteFile(filepath.Join(CNIDir, "10-bridge.conflist"), []byte(BridgeNetwork), 0o644))
		n.RouteKubernetesService()
	}
	n.Await("the API server", func() error {
		return n.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})

	controller := []string{"--kubeconfig=" + Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000"}
	n.launch("kube-scheduler", controller...)
	n.launch("kubelet", "--config="+stateDir+"/kubelet.yaml", "--kubeconfig="+ConfigDir+"/kubelet.conf", "--node-ip="+IP)
	if !options.NoControllerManager {
		n.launch("kube-controller-manager", append(controller, "--root-ca-file="+pki("ca.crt"),
			"--service-account-private-key-file="+pki("sa.key"), "--flex-volume-plugin-dir="+stateDir+"/volume-plugins")...)
		n.Await("the default service account", func() error {
			_, err := n.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
			return err
		})
	}
	n.Await("the node", func() error {
		ready, err := n.Ready()
		if err == nil && !ready && !options.NoNetwork {
			return errors.New("not Ready")
		}
		return err
	})
	// The kubelet may not set this label itself. It has no value, as with kubeadm.
	_, err := n.Client.CoreV1().Nodes().Patch(ctx, Name, "application/merge-patch+json",
		[]byte(`{"metadata":{"labels":{"node-role.kubernetes.io/control-plane":""}}}`), metav1.PatchOptions{})
	n.must(err)
}

func writeConfig() error {
	version, err := output(exec.Command("kubeadm", "version", "--output=short"))
	if err != nil {
		return err
	}
	plugins, err := pluginDir()
	if err != nil {
		return err
	}
	values := map[string]string{
		"name": Name, "ip": IP, "serviceCIDR": ServiceCIDR, "busybox": Busybox,
		"configDir": ConfigDir, "stateDir": stateDir, "cniDir": CNIDir, "pluginDir": plugins,
		"version": strings.FieldsFunc(version, func(r rune) bool { return r == '-' || r == '+' })[0],
	}
	for _, name := range []string{"kubeadm.yaml", "kubelet.yaml", "containerd.toml"} {
		template, err := configFiles.ReadFile("config/" + name)
		if err != nil {
			return err
		}
		content := os.Expand(string(template), func(key string) string { return values[key] })
		if err := os.WriteFile(filepath.Join(stateDir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return os.Mkdir(ManifestDir, 0o755)
}

func pluginDir() (string, error) {
	for _, dir := range []string{"/usr/lib/cni", "/opt/cni/bin"} {
		if _, err := os.Stat(filepath.Join(dir, "bridge")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the CNI plugins are in neither /usr/lib/cni nor /opt/cni/bin")
}

func pki(name string) string { return filepath.Join(ConfigDir, "pki", name) }

func apiServerArgs() []string {
	return []string{
		"--etcd-servers=http://127.0.0.1:2379",
		"--advertise-address=" + IP,
		"--service-cluster-ip-range=" + ServiceCIDR,
		"--authorization-mode=Node,RBAC",
		"--allow-privileged",
		"--client-ca-file=" + pki("ca.crt"),
		"--tls-cert-file=" + pki("apiserver.crt"),
		"--tls-private-key-file=" + pki("apiserver.key"),
		"--kubelet-client-certificate=" + pki("apiserver-kubelet-client.crt"),
		"--kubelet-client-key=" + pki("apiserver-kubelet-client.key"),
		"--kubelet-preferred-address-types=InternalIP",
		"--requestheader-client-ca-file=" + pki("front-proxy-ca.crt"),
		"--requestheader-allowed-names=front-proxy-client",
		"--requestheader-username-headers=X-Remote-User",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + pki("sa.pub"),
		"--service-account-signing-key-file=" + pki("sa.key"),
		// An etcd before 3.4.31 cannot serve streaming lists, and clients stall unless they are refused outright.
		"--feature-gates=WatchList=false",
	}
}

func (n *Node) connect() {
	var err error
	n.Config, err = clientcmd.BuildConfigFromFlags("", Kubeconfig)
	n.must(err)
	n.Config.QPS = -1
	n.Client, err = kubernetes.NewForConfig(n.Config)
	n.must(err)
}

// launch starts one of the node's programs, which runs for as long as this process does.
func (n *Node) launch(program string, args ...string) {
	log, err := os.Create(filepath.Join(n.logDir, program+".log"))
	n.must(err)
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = stateDir, log, log
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + stateDir, "GOGC=200"}
	n.must(cmd.Start())
	go func() {
		_ = cmd.Wait() // Any exit is a failure, and its log says why.
		n.exits <- program
	}()
}

func (n *Node) run(program string, args ...string) string {
	n.t.Helper()
	printed, err := output(exec.Command(program, args...))
	n.must(err)
	return printed
}
