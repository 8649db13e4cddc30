//go:build linux

package installer_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/pki"
	"github.com/keelson-dev/keelson/internal/sandbox"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { os.Exit(keelsontest.Main(m)) }

const installerImage = "example.test/keelson:1"

// A controlPlane is laid out as by kubeadm, and runs the real programs and the real installer. Only its
// kubelets are simulated. Each node has a loopback address of its own.
type controlPlane struct {
	*keelsontest.Env
	t        *testing.T
	object   keelsontest.Object
	nodes    []*node
	dir      kubeadm.Dir
	logs     string
	programs map[string]string
	vars     []string

	mu        sync.Mutex
	restarted []string
}

func (p *controlPlane) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// newControlPlane gives every node a controller manager, and the first an API server.
func newControlPlane(t *testing.T, nodes int) *controlPlane {
	sandboxtest.SkipIfShort(t)
	p := &controlPlane{t: t, dir: kubeadm.Dir(t.TempDir()), logs: t.TempDir(), vars: keelsontest.Offline(t).Vars}
	p.programs = map[string]string{"keelson": must.Get(os.Executable())}
	for _, name := range []string{"etcd", kubeadm.APIServer, kubeadm.ControllerManager} {
		p.programs[name] = must.Get(sandbox.Program(t.Context(), name))
	}
	subnet := fmt.Sprintf("127.%d.%d.", 1+mathrand.IntN(250), mathrand.IntN(250))
	etcd := p.startEtcd(subnet + "100")
	var addresses []net.IP
	for i := range nodes {
		n := &node{plane: p, name: fmt.Sprint("node-", i+1), address: fmt.Sprint(subnet, i+1), dir: p.dir, static: map[string]*workload{}, bound: map[types.UID]*workload{}}
		if nodes > 1 {
			n.dir = kubeadm.Dir(t.TempDir())
		}
		p.nodes, addresses = append(p.nodes, n), append(addresses, net.ParseIP(n.address))
	}

	ca, token := must.Get(pki.SelfSign(pki.Profile{CommonName: "kubernetes", CA: true, Lifetime: 24 * time.Hour}, time.Now())), rand.Text()
	serving, servingKey, err := certutil.GenerateSelfSignedCertKey("localhost", addresses, nil)
	p.check(err)
	files := map[string][]byte{
		"ca.crt": ca.Cert, "ca.key": ca.Key, "apiserver.crt": serving, "apiserver.key": servingKey,
		"sa.key": must.Get(keyutil.MakeEllipticPrivateKeyPEM()), "tokens.csv": []byte(token + ",admin,1,system:masters\n"),
	}
	first := p.nodes[0]
	server := &rest.Config{
		Host: "https://" + first.address + ":6443", BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: serving}, QPS: -1, Timeout: 20 * time.Second,
	}
	ctx, stop := context.WithCancel(context.Background())
	var kubelets sync.WaitGroup
	t.Cleanup(func() { stop(); kubelets.Wait(); p.showLogs() })
	for i, n := range p.nodes {
		for name, content := range files {
			p.write(filepath.Join(n.dir.PKI(), name), content)
		}
		if i == 0 {
			p.write(n.dir.Manifest(kubeadm.APIServer), p.apiServerManifest(n, etcd))
		}
		n.client = kubernetes.NewForConfigOrDie(server)
		p.write(n.kubeconfig(), kubeconfigOf(server))
		kubelets.Go(func() { n.run(ctx) })
	}
	for _, n := range p.nodes {
		p.join(n)
	}
	p.Env = keelsontest.On(t, &sandboxtest.Cluster{Cluster: &sandbox.Cluster{Config: server, Kubeconfig: first.kubeconfig()}, Client: first.client})
	p.object = p.Object("operator.openshift.io/v1", "KubeControllerManager", "cluster")
	return p
}

func (p *controlPlane) startEtcd(address string) string {
	client, peer := "http://"+address+":2379", "http://"+address+":2380"
	etcd := must.Get(start(exec.Command(p.programs["etcd"], "--data-dir="+p.t.TempDir(), "--unsafe-no-fsync", "--listen-client-urls="+client,
		"--advertise-client-urls="+client, "--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)))
	p.t.Cleanup(func() { etcd.stop(os.Kill) })
	return client
}

// join waits for a leader, so that the first node is the one that leads, and for the node's ready mirror
// pod, since a rollout orders the nodes by their health.
func (p *controlPlane) join(n *node) {
	sandboxtest.Eventually(p.t, n.serverReady)
	must.Get(n.client.CoreV1().Nodes().Create(p.t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: map[string]string{kubeadm.ControlPlaneLabel: ""}},
	}, metav1.CreateOptions{}))
	p.write(n.dir.Manifest(kubeadm.ControllerManager), p.controllerManagerManifest(n))
	sandboxtest.Eventually(p.t, func() error {
		_, err := n.client.CoordinationV1().Leases(kubeadm.Namespace).Get(p.t.Context(), kubeadm.ControllerManager, metav1.GetOptions{})
		return err
	})
	sandboxtest.Eventually(p.t, func() error {
		mirror, err := n.client.CoreV1().Pods(kubeadm.Namespace).Get(p.t.Context(), kubeadm.ControllerManager+"-"+n.name, metav1.GetOptions{})
		if err == nil && (len(mirror.Status.ContainerStatuses) == 0 || !mirror.Status.ContainerStatuses[0].Ready) {
			return fmt.Errorf("%s is not ready", mirror.Name)
		}
		return err
	})
}

func (n *node) kubeconfig() string { return filepath.Join(string(n.dir), "controller-manager.conf") }

func kubeconfigOf(server *rest.Config) []byte {
	return must.Get(clientcmd.Write(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"own": {Server: server.Host, CertificateAuthorityData: server.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"own": {Token: server.BearerToken}},
		Contexts:  map[string]*clientcmdapi.Context{"own": {Cluster: "own", AuthInfo: "own"}}, CurrentContext: "own",
	}))
}

func (p *controlPlane) write(file string, content []byte) {
	p.check(os.MkdirAll(filepath.Dir(file), 0o700))
	p.check(os.WriteFile(file+".new", content, 0o600))
	p.check(os.Rename(file+".new", file))
}

func (p *controlPlane) apiServerManifest(n *node, etcd string) []byte {
	return p.manifest(n, kubeadm.APIServer, 6443, "/readyz", `--etcd-servers=`+etcd+` --advertise-address=`+n.address+` --endpoint-reconciler-type=none
		--authorization-mode=RBAC --token-auth-file=DIR/pki/tokens.csv --client-ca-file=DIR/pki/ca.crt --requestheader-client-ca-file=DIR/pki/apiserver.crt
		--tls-cert-file=DIR/pki/apiserver.crt --tls-private-key-file=DIR/pki/apiserver.key --service-cluster-ip-range=10.96.0.0/16
		--service-account-issuer=https://kubernetes.default --service-account-key-file=DIR/pki/sa.key --service-account-signing-key-file=DIR/pki/sa.key
		--feature-gates=WatchList=false`)
}

// controllerManagerManifest runs no garbage collector, since a rollout must not depend on one.
func (p *controlPlane) controllerManagerManifest(n *node, more ...string) []byte {
	return p.manifest(n, kubeadm.ControllerManager, 10257, "/healthz", `--kubeconfig=DIR/controller-manager.conf --client-ca-file=DIR/pki/ca.crt
		--tls-cert-file=DIR/pki/apiserver.crt --tls-private-key-file=DIR/pki/apiserver.key --controllers=csrsigning,serviceaccount,replicaset
		--cluster-signing-cert-file=DIR/pki/ca.crt --cluster-signing-key-file=DIR/pki/ca.key
		--leader-elect-lease-duration=7s --leader-elect-renew-deadline=5s --leader-elect-retry-period=500ms `+strings.Join(more, " "))
}

func (p *controlPlane) manifest(n *node, program string, port int32, path, flags string) []byte {
	command := []string{program, "--bind-address=" + n.address}
	for flag := range strings.FieldsSeq(flags) {
		command = append(command, strings.Replace(flag, "DIR", string(p.dir), 1))
	}
	probe := &corev1.HTTPGetAction{Scheme: corev1.URISchemeHTTPS, Host: n.address, Port: intstr.FromInt32(port), Path: path}
	return must.Get(yaml.Marshal(corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: program, Namespace: kubeadm.Namespace, Labels: map[string]string{"component": program}},
		Spec: corev1.PodSpec{HostNetwork: true, Containers: []corev1.Container{{
			Name: program, Image: "example.test/" + program + ":1", Command: command, LivenessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: probe}},
		}}},
	}))
}

// ask writes the object, with flags in YAML's flow style.
func (p *controlPlane) ask(flags string) {
	p.Write("kcm.yaml", fmt.Sprintf(`apiVersion: operator.openshift.io/v1
kind: KubeControllerManager
metadata:
  name: cluster
  annotations: {keelson.dev/installer-image: %q, keelson.dev/kubernetes-dir: %q, keelson.dev/soak: 0s}
spec:
  unsupportedConfigOverrides: {extendedArguments: {%s}}`, installerImage, p.dir, flags))
}

var apply = []string{"apply", "-f", ".", "--timeout", "2m"}

func (n *node) serverReady() error {
	return n.client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(n.plane.t.Context()).Error()
}

func (p *controlPlane) noteRestart(node string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.restarted = append(p.restarted, node)
}

// restarts returns the nodes on which a manifest has changed, in order.
func (p *controlPlane) restarts() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(p.restarted, " ")
}

func (p *controlPlane) expect(what, got, want string) {
	p.t.Helper()
	if got != want {
		p.t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

func (p *controlPlane) leader() string {
	holder := p.Object("coordination.k8s.io/v1", "Lease", "kube-system/"+kubeadm.ControllerManager).Field("{.spec.holderIdentity}")
	host, _, _ := strings.Cut(holder, "_")
	return host
}

func (n *node) manifestText() string {
	return string(must.Get(os.ReadFile(n.dir.Manifest(kubeadm.ControllerManager))))
}

// flag returns a flag of the running controller manager, or "unset".
func (n *node) flag(name string) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var value string
	for _, arg := range n.static[kubeadm.ControllerManager].argv {
		if rest, found := strings.CutPrefix(arg, "--"+name+"="); found {
			value = rest
		}
	}
	return cmp.Or(value, "unset")
}

func (p *controlPlane) showLogs() {
	if p.t.Failed() {
		for _, log := range must.Get(filepath.Glob(filepath.Join(p.logs, "*.log"))) {
			p.t.Logf("%s ends with:\n%s", filepath.Base(log), tail(log))
		}
	}
}
