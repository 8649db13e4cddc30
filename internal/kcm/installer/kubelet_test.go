//go:build linux

package installer_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
)

// A node stands in for a kubelet. It runs its static pods, and the pods bound to it, as plain processes.
type node struct {
	plane         *controlPlane
	name, address string
	// dir is the folder that its processes see as plane.dir.
	dir    kubeadm.Dir
	client kubernetes.Interface

	mu     sync.Mutex
	static map[string]*workload
	bound  map[types.UID]*workload
}

// A workload is a pod of one container.
type workload struct {
	pod  *corev1.Pod
	argv []string
	// files is the start of the paths of its log and its termination message.
	files   string
	process *process
	status  corev1.ContainerStatus
}

type process struct {
	*exec.Cmd
	done chan struct{}
}

// start ties a process to the life of the test binary.
func start(cmd *exec.Cmd) (*process, error) {
	p, started := &process{cmd, make(chan struct{})}, make(chan error)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	go func() {
		runtime.LockOSThread() // The signal is sent when the starting thread ends.
		defer runtime.UnlockOSThread()
		defer close(p.done)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState tells.
		}
	}()
	return p, <-started
}

func (p *process) stop(signal os.Signal) {
	if p != nil {
		_ = p.Process.Signal(signal) // It may have ended.
		<-p.done
	}
}

func (n *node) run(ctx context.Context) {
	for ctx.Err() == nil {
		n.mu.Lock()
		n.syncStatic()
		n.mu.Unlock()
		n.syncWithServer(ctx)
		time.Sleep(200 * time.Millisecond)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, w := range n.static {
		w.process.stop(os.Kill)
	}
	for _, w := range n.bound {
		w.process.stop(os.Kill)
	}
}

func (n *node) newWorkload(pod *corev1.Pod) *workload {
	c := pod.Spec.Containers[0]
	w := &workload{pod: pod, argv: slices.Concat(c.Command, c.Args), files: filepath.Join(n.plane.logs, pod.Name)}
	w.status = corev1.ContainerStatus{Name: c.Name, Image: c.Image}
	if len(c.Command) > 0 {
		w.argv[0] = n.plane.programs[w.argv[0]]
	}
	return w
}

func (n *node) syncStatic() {
	for _, program := range []string{kubeadm.APIServer, kubeadm.ControllerManager} {
		text, err := os.ReadFile(n.dir.Manifest(program))
		pod := &corev1.Pod{}
		if err != nil || yaml.Unmarshal(text, pod) != nil {
			continue
		}
		hash := fmt.Sprintf("%x", sha256.Sum256(text))
		if old := n.static[program]; old == nil || old.pod.Annotations[corev1.MirrorPodAnnotationKey] != hash {
			if old != nil {
				old.process.stop(os.Kill)
				n.plane.noteRestart(n.name)
			}
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.MirrorPodAnnotationKey, hash)
			pod.Name, pod.Spec.NodeName, pod.Spec.RestartPolicy = program+"-"+n.name, n.name, corev1.RestartPolicyAlways
			n.static[program] = n.newWorkload(pod)
		}
		n.supervise(n.static[program])
	}
}

// supervise notes an exit, and starts the container as its restart policy says.
func (n *node) supervise(w *workload) {
	if w.process != nil {
		select {
		case <-w.process.done:
			w.status.State, w.status.Ready, w.process = corev1.ContainerState{Terminated: w.exit()}, false, nil
		default:
		}
		return
	}
	if ended := w.status.State.Terminated; ended != nil {
		if w.finished() || time.Since(ended.FinishedAt.Time) < 2*time.Second {
			return
		}
		w.status.LastTerminationState = w.status.State
		w.status.RestartCount++
	}
	log, err := os.Create(w.files + ".log")
	if err == nil {
		defer log.Close()
		cmd := n.command(w.argv...)
		cmd.Stdout, cmd.Stderr = log, log
		w.process, err = start(cmd)
	}
	if err != nil {
		w.process = nil
		n.plane.t.Errorf("start %s: %v", w.pod.Name, err)
	}
	w.status.State, w.status.Ready = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now().Rfc3339Copy()}}, true
}

func (w *workload) finished() bool {
	ended, policy := w.status.State.Terminated, w.pod.Spec.RestartPolicy
	return ended != nil && (policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && ended.ExitCode == 0)
}

func (w *workload) exit() *corev1.ContainerStateTerminated {
	code := w.process.ProcessState.ExitCode()
	if code < 0 {
		code = 128 + int(syscall.SIGKILL)
	}
	message, _ := os.ReadFile(w.files + ".result")
	if len(message) == 0 && code != 0 && w.pod.Spec.Containers[0].TerminationMessagePolicy == corev1.TerminationMessageFallbackToLogsOnError {
		message = tail(w.files + ".log")
	}
	return &corev1.ContainerStateTerminated{ExitCode: int32(code), Message: string(message), FinishedAt: metav1.Now().Rfc3339Copy()}
}

// tail is as much of a log as the kubelet passes on.
func tail(file string) []byte {
	text, _ := os.ReadFile(file)
	return bytes.ToValidUTF8(text[max(0, len(text)-2048):], nil)
}

// syncWithServer leaves whatever fails to the next round, since the API server may be restarting.
func (n *node) syncWithServer(ctx context.Context) {
	pods := n.client.CoreV1().Pods(kubeadm.Namespace)
	list, err := pods.List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.name})
	if err != nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	present := map[*workload]bool{}
	for _, pod := range list.Items {
		w := n.workloadOf(ctx, &pod)
		if w != nil && pod.DeletionTimestamp == nil {
			present[w] = true
			n.report(ctx, &pod, w)
		} else if pod.DeletionTimestamp != nil || pod.Annotations[corev1.MirrorPodAnnotationKey] != "" {
			_ = pods.Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
		}
	}
	for _, w := range n.static {
		if !present[w] {
			_, _ = pods.Create(ctx, w.pod, metav1.CreateOptions{})
		}
	}
	for uid, w := range n.bound {
		if present[w] {
			n.supervise(w)
		} else {
			w.process.stop(syscall.SIGTERM)
			delete(n.bound, uid)
		}
	}
}

func (n *node) workloadOf(ctx context.Context, pod *corev1.Pod) *workload {
	if hash := pod.Annotations[corev1.MirrorPodAnnotationKey]; hash != "" {
		for _, w := range n.static {
			if w.pod.Annotations[corev1.MirrorPodAnnotationKey] == hash {
				return w
			}
		}
		return nil
	}
	if n.bound[pod.UID] != nil || pod.DeletionTimestamp != nil {
		return n.bound[pod.UID]
	}
	w := n.newWorkload(pod)
	if pod.Spec.Containers[0].Image == installerImage {
		token, err := n.client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
		if err != nil || os.WriteFile(w.files+".token", []byte(token.Status.Token), 0o600) != nil {
			return nil
		}
		w.argv = slices.Concat([]string{n.plane.programs["keelson"]}, w.argv, []string{"--token-file=" + w.files + ".token", "--result-file=" + w.files + ".result"})
	}
	n.bound[pod.UID] = w
	return w
}

func (n *node) report(ctx context.Context, pod *corev1.Pod, w *workload) {
	if w.status.State == (corev1.ContainerState{}) || equality.Semantic.DeepEqual(pod.Status.ContainerStatuses, []corev1.ContainerStatus{w.status}) {
		return
	}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}
	pod.Status.Phase = corev1.PodRunning
	switch {
	case w.status.Ready:
		ready.Status = corev1.ConditionTrue
	case w.finished() && w.status.State.Terminated.ExitCode == 0:
		pod.Status.Phase = corev1.PodSucceeded
	case w.finished():
		pod.Status.Phase = corev1.PodFailed
	}
	pod.Status.Conditions, pod.Status.ContainerStatuses = []corev1.PodCondition{ready}, []corev1.ContainerStatus{w.status}
	_, _ = n.client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
}

// onNode runs its arguments under the host name $1, with the folder $2 at $3.
var onNode = []string{"unshare", "--user", "--map-root-user", "--mount", "--uts", "sh", "-c", `hostname "$1" && mount --bind "$2" "$3" && shift 3 && exec "$@"`, "sh"}

// canIsolate reports whether this machine lets a user give processes a host name and mounts of their own.
func canIsolate() bool {
	return exec.Command(onNode[0], append(slices.Clone(onNode[1:]), "test", os.TempDir(), os.TempDir(), "true")...).Run() == nil
}

func (n *node) command(argv ...string) *exec.Cmd {
	if n.dir != n.plane.dir {
		argv = slices.Concat(onNode, []string{n.name, string(n.dir), string(n.plane.dir)}, argv)
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "GOGC=200"}, n.plane.vars...)
	return cmd
}
