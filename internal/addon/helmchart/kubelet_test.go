package helmchart_test

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/keelson-dev/keelson/internal/keelsontest"
)

// startPod runs a pod's container as a local process, with its arguments, variables, volumes and account.
func (s *site) startPod(pod *corev1.Pod) *keelsontest.Process {
	container, root := pod.Spec.Containers[0], s.t.TempDir()
	for _, mount := range container.VolumeMounts {
		at := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		dir := filepath.Join(root, mount.MountPath)
		s.check(os.MkdirAll(filepath.Join(dir, "..data"), 0o755))
		for name, data := range s.filesOf(pod.Spec.Volumes[at]) {
			s.check(os.WriteFile(filepath.Join(dir, "..data", name), data, 0o644))
			s.check(os.Symlink(path.Join("..data", name), filepath.Join(dir, name)))
		}
	}
	token, err := s.Cluster.Client.CoreV1().ServiceAccounts(s.Namespace).CreateToken(s.t.Context(), pod.Spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	s.check(err)
	kubeconfig, err := clientcmd.LoadFromFile(s.Cluster.Kubeconfig)
	s.check(err)
	for name := range kubeconfig.AuthInfos {
		kubeconfig.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	}
	s.check(clientcmd.WriteToFile(*kubeconfig, filepath.Join(root, "kubeconfig")))

	expand := strings.NewReplacer("$$", "$", "$(NAME)", "expanded").Replace
	process := *s.Env
	process.Vars = append(slices.Clone(s.Vars), "KEELSON_JOB_ROOT="+root, "KUBECONFIG="+filepath.Join(root, "kubeconfig"))
	for _, variable := range container.Env {
		process.Vars = append(process.Vars, variable.Name+"="+expand(variable.Value))
	}
	var args []string
	for _, arg := range container.Args {
		args = append(args, expand(arg))
	}
	return process.Start(args...)
}

func (s *site) filesOf(volume corev1.Volume) map[string][]byte {
	files, core := map[string][]byte{}, s.Cluster.Client.CoreV1()
	addSecret := func(name string, items []corev1.KeyToPath) {
		found, err := core.Secrets(s.Namespace).Get(s.t.Context(), name, metav1.GetOptions{})
		s.check(err)
		if len(items) == 0 {
			maps.Copy(files, found.Data)
		}
		for _, item := range items {
			files[item.Path] = found.Data[item.Key]
		}
	}
	switch {
	case volume.Secret != nil:
		addSecret(volume.Secret.SecretName, volume.Secret.Items)
	case volume.ConfigMap != nil:
		found, err := core.ConfigMaps(s.Namespace).Get(s.t.Context(), volume.ConfigMap.Name, metav1.GetOptions{})
		s.check(err)
		for name, text := range found.Data {
			files[name] = []byte(text)
		}
	case volume.Projected != nil:
		for _, from := range volume.Projected.Sources {
			if from.Secret != nil {
				addSecret(from.Secret.Name, from.Secret.Items)
			}
		}
	}
	return files
}

func (s *site) endPod(pod *corev1.Pod, phase corev1.PodPhase) {
	client := s.Cluster.Client.CoreV1().Pods(s.Namespace)
	// A delete Job is removed as soon as its release is gone.
	if _, err := client.Patch(s.t.Context(), pod.Name, "application/merge-patch+json", fmt.Appendf(nil, `{"status":{"phase":%q}}`, phase), metav1.PatchOptions{}, "status"); pod.Spec.Containers[0].Args[0] != "delete" {
		s.check(err)
	}
}

// runJob sees the next pod of a Job to its success.
func (s *site) runJob(name string) {
	s.t.Helper()
	pod := s.awaitPod("job-name=" + name)
	if result := s.startPod(pod).Wait(); result.Code != 0 {
		s.t.Fatalf("the pod of %s: %s", name, result)
	}
	s.endPod(pod, corev1.PodSucceeded)
}
