//go:build linux

package realnode

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/image"
)

// patience is far above what any step takes, for machines that are busy.
const patience = 3 * time.Minute

// Await repeats a check until it passes. It fails the test if that takes minutes, or one of the node's programs ends.
func (n *Node) Await(what string, check func() error) {
	n.t.Helper()
	overdue := time.After(patience)
	for err := check(); err != nil; err = check() {
		select {
		case program := <-n.exits:
			n.t.Fatalf("%s ended while waiting for %s:\n%s", program, what, tail(filepath.Join(n.logDir, program+".log")))
		case <-overdue:
			n.t.Fatalf("waited %s for %s: %v", patience, what, err)
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// Ready reports the node's Ready condition.
func (n *Node) Ready() (bool, error) {
	node, err := n.Client.CoreV1().Nodes().Get(n.t.Context(), Name, metav1.GetOptions{})
	return err == nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	}), err
}

// Import gives the node an image, since it can pull none. Avoid the tag latest, which the kubelet always pulls.
func (n *Node) Import(tag string, built v1.Image) {
	n.t.Helper()
	var archive bytes.Buffer
	n.must(image.WriteArchive(&archive, tag, built))
	n.ImportArchive(&archive)
}

// ImportArchive gives the node the images of an archive.
func (n *Node) ImportArchive(archive io.Reader) {
	n.t.Helper()
	cmd := exec.Command("ctr", "--namespace=k8s.io", "images", "import", "-")
	cmd.Stdin = archive
	_, err := output(cmd)
	n.must(err)
}

// ImportProgram makes an image that holds a program from this machine's PATH, in /usr/local/bin and with the
// libraries that it needs. As in Kubernetes' own images there is no entry point.
func (n *Node) ImportProgram(tag, program string) {
	n.t.Helper()
	path, err := exec.LookPath(program)
	n.must(err)
	spec := image.Spec{Program: path, Path: "/usr/local/bin/" + filepath.Base(path), Config: v1.Config{Env: []string{"PATH=/usr/local/bin"}}}
	if spec.Libraries, err = libraries(path); err != nil {
		n.t.Fatal(err)
	}
	built, err := image.Build(spec)
	n.must(err)
	n.Import(tag, built)
}

// importBusybox also provides the container that holds each pod's namespaces, which only has to sleep.
func (n *Node) importBusybox() {
	path, err := exec.LookPath("busybox")
	n.must(err)
	spec := image.Spec{Program: path, Path: "/bin/busybox", Config: v1.Config{Cmd: []string{"/bin/sleep", "365d"}, Env: []string{"PATH=/bin"}}}
	for applet := range strings.FieldsSeq(n.run(path, "--list")) {
		if applet != "busybox" {
			spec.Links = append(spec.Links, "/bin/"+applet)
		}
	}
	built, err := image.Build(spec)
	n.must(err)
	n.Import(Busybox, built)
}

// RunStaticPod writes a pod to ManifestDir, or replaces the one of that name. Its mirror is named NAME-node-1.
func (n *Node) RunStaticPod(pod *corev1.Pod) {
	n.t.Helper()
	pod = pod.DeepCopy()
	pod.APIVersion, pod.Kind = "v1", "Pod"
	manifest, err := json.Marshal(pod)
	n.must(err)
	hidden := filepath.Join(ManifestDir, "."+pod.Name) // The kubelet must not read half a file.
	n.must(os.WriteFile(hidden, manifest, 0o600))
	n.must(os.Rename(hidden, filepath.Join(ManifestDir, pod.Name+".yaml")))
}

// RouteKubernetesService does kube-proxy's work for the one Service through which pods find the API server.
// Other Services have no route: reach their pods by address.
func (n *Node) RouteKubernetesService() {
	n.t.Helper()
	const clusterIP = "10.96.0.1"
	n.must(ip("address add " + clusterIP + "/32 dev lo"))
	listener, err := net.Listen("tcp", clusterIP+":443")
	n.must(err)
	n.t.Cleanup(func() { listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go forward(client, IP+":6443")
		}
	}()
}

func forward(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // Either end sees a failure as a closed connection.
	}()
	_, _ = io.Copy(client, server)
}

// reportFailure shows the end of each container's log, and keeps them all beside the node's own.
func (n *Node) reportFailure() {
	if !n.t.Failed() {
		return
	}
	const podLogs = "/var/log/pods"
	logs, _ := filepath.Glob(podLogs + "/*/*/*.log")
	for _, log := range logs {
		n.t.Logf("%s ends with:\n%s", log, tail(log))
	}
	if err := os.CopyFS(filepath.Join(n.logDir, "pods"), os.DirFS(podLogs)); err != nil {
		n.t.Log("keep the pods' logs:", err)
	}
}

func tail(path string) string {
	content, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(content)), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}
