package model_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-dev/keelson/chaos/model"
	"github.com/keelson-dev/keelson/internal/keelsontest"
	"github.com/keelson-dev/keelson/internal/sandbox/detour"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
	"github.com/keelson-dev/keelson/internal/source/sourcetest"
)

// apis leaves out those that no history needs. Every command would list and watch their kinds.
const apis = "--apis=addonset,addonslayer,artifactgenerator,helmchart,helmrelease,kustomization,resourceset,source"

// world is a cluster and a Git repository, which serve one history after another.
type world struct {
	*keelsontest.Env
	proxy *detour.Proxy
	repo  *sourcetest.GitRepo
}

func newWorld(t *testing.T) *world {
	cluster := sandboxtest.New(t, sandboxtest.WithNodes(1))
	w := &world{Env: keelsontest.On(t, cluster), repo: sourcetest.NewGitServer(t, sourcetest.Options{}).NewRepo(model.Source)}
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	var err error
	w.proxy, err = detour.Start(cluster.Config, kubeconfig)
	w.must(err)
	t.Cleanup(w.proxy.Close)
	// The processes are short-lived, so memory is cheaper than collecting it.
	w.Program, w.Vars = *binary, append(w.Vars, "KUBECONFIG="+kubeconfig, "GOGC=800")
	_, err = cluster.Client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: model.Namespace}}, metav1.CreateOptions{})
	w.must(err)
	// An operator installs the CRDs, so that a history has the same writes whether or not it is the first.
	operator := w.Start("run", apis)
	operator.AwaitOutput(t, "serving")
	operator.Interrupt()
	return w
}

func (w *world) must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// write replaces the files in the working folder.
func (w *world) write(files map[string]string) {
	w.Remove(model.SetName)
	w.Remove(model.Source)
	for path, text := range files {
		w.Write(path, text)
	}
}

// push commits the source's files, and returns the commit's hash.
func (w *world) push(files map[string]string) string {
	tree := map[string]string{}
	for path, text := range files {
		if path, inSource := strings.CutPrefix(path, model.Source+"/"); inSource {
			tree[path] = text
		}
	}
	return w.repo.Commit("main", tree)
}

// requestFetch does what the webhook does.
func (w *world) requestFetch(commit string) {
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": %q}}}`, commit)
	_, err := w.client(gitRepository, model.Namespace).Patch(w.T.Context(), model.Source, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "flux"})
	w.must(err)
}

// clear deletes what a history has left, while no Keelson runs. The namespace stays, since deleting
// one costs more than a history.
func (w *world) clear(kinds []string) {
	ctx, now := w.T.Context(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}
	for _, o := range w.census(append(kinds, pod)) {
		client := w.client(o.Kind, o.Namespace)
		var err error
		if len(o.Finalizers) > 0 {
			_, err = client.Patch(ctx, o.Name, types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
		}
		if err == nil {
			err = client.Delete(ctx, o.Name, now)
		}
		if !apierrors.IsNotFound(err) {
			w.must(err)
		}
	}
}
