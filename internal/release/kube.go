package release

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"helm.sh/helm/v4/pkg/kube"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/keelson-dev/keelson/internal/apply"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

// kubeClient is how Helm reaches the cluster: through the shared connection, the shared watches and
// the prune guard. Helm's own client is left with what only it can do, which is client-side apply.
type kubeClient struct {
	kube.Interface
	s         *session
	resources *resources
	// answers holds an answer for each path that lookAhead has just read. Each is given once.
	answers sync.Map
}

func newKubeClient(s *session) *kubeClient {
	k := &kubeClient{Interface: helmClient(), s: s}
	k.resources = &resources{cluster: s.Cluster, transport: k}
	return k
}

func (k *kubeClient) IsReachable() error { return context.Cause(k.s.ctx) }

func (k *kubeClient) GetWaiter(strategy kube.WaitStrategy) (kube.Waiter, error) {
	return waiter{s: k.s, forReadiness: strategy != kube.HookOnlyStrategy}, nil
}

// GetPodList lists nothing, so that Helm copies no hook's log: the waiter reads that of a failed one.
func (k *kubeClient) GetPodList(string, metav1.ListOptions) (*corev1.PodList, error) {
	return &corev1.PodList{}, nil
}

func (k *kubeClient) OutputContainerLogsForPodList(*corev1.PodList, string, func(_, _, _ string) io.Writer) error {
	return nil
}

// Build leaves validation to the server. Helm builds stored manifests without validation; there it
// skips kinds and versions that are gone, which would otherwise block every upgrade and uninstall.
func (k *kubeClient) Build(reader io.Reader, validate bool) (kube.ResourceList, error) {
	manifest, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	objects, err := k.s.parse(string(manifest))
	if err != nil {
		return nil, err
	}
	var list kube.ResourceList
	for _, o := range withoutRepeats(objects) {
		info, err := k.resources.info(o, validate)
		if cluster.IsNotServed(err) && !validate {
			continue
		} else if err != nil {
			return nil, k.s.fail(err)
		}
		list = append(list, info)
	}
	if validate && !k.s.stored {
		k.lookAhead(list)
	}
	return list, nil
}

// lookAhead reads at once those of a revision's objects that may not be the release's yet. Helm is about to
// check each in turn, and gets these answers. One that moves is shown with the marks that it is going to get.
func (k *kubeClient) lookAhead(list kube.ResourceList) {
	s := k.s
	_ = inParallel(list, func(info *resource.Info) error { // Helm meets any error itself.
		ref := refOf(info)
		if info.Name == "" || (s.Record.Deployed() && s.Record.has(ref) && !s.mayMove(ref)) {
			return nil
		}
		request := info.Client.Get().NamespaceIfScoped(info.Namespace, info.Namespaced()).Resource(info.Mapping.Resource.Resource).Name(info.Name)
		if _, answered := k.answers.Load(request.URL().Path); answered { // An upgrade builds its manifest twice.
			return nil
		}
		found, err := request.Do(s.ctx).Get()
		live, _ := found.(*unstructured.Unstructured)
		if apierrors.IsNotFound(err) {
			k.answers.Store(request.URL().Path, answer{status: http.StatusNotFound})
		} else if s.noteExisting(ref, live) {
			body, _ := s.applier.Owner.WithMetadata(object.FromUnstructured(live)).MarshalJSON() // It was read from JSON.
			k.answers.Store(request.URL().Path, answer{http.StatusOK, body})
		}
		return nil
	})
}

// answer is the response that lookAhead has prepared for a GET.
type answer struct {
	status int
	body   []byte
}

// RoundTrip serves Helm's own requests.
func (k *kubeClient) RoundTrip(request *http.Request) (*http.Response, error) {
	if prepared, ok := k.answers.LoadAndDelete(request.URL.Path); ok && request.Method == http.MethodGet && !k.s.stored {
		answer, header := prepared.(answer), http.Header{"Content-Type": {runtime.ContentTypeJSON}}
		return &http.Response{StatusCode: answer.status, Header: header, Body: io.NopCloser(bytes.NewReader(answer.body)), Request: request}, nil
	}
	return transport{ctx: k.s.ctx, applier: k.s.applier}.RoundTrip(request)
}

func (k *kubeClient) Delete(resources kube.ResourceList, propagation metav1.DeletionPropagation) (*kube.Result, []error) {
	if err := k.s.delete(objectsOf(resources), propagation); err != nil {
		return nil, []error{err}
	}
	return &kube.Result{Deleted: resources}, nil
}

// delete passes objects through the guard. A hook object that the guard protects stays, and is
// applied over.
func (s *session) delete(objects []*object.Object, propagation metav1.DeletionPropagation) error {
	pruner := s.Pruner.Batch()
	pruner.Propagation = propagation
	err := byKind(objects, func(o *object.Object) error {
		if o.Name == "" {
			return nil
		}
		guard := pruner
		if isHook(o) && !object.IsContainer(o.Ref().GroupKind()) {
			guard.Needed = nil // Helm deletes it to make it anew, also if it has been an object of the release until now.
		}
		deleted, err := s.remove(guard, o.Ref())
		if errors.Is(err, apply.ErrDataLoss) && isHook(o) {
			err = nil
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.spared[o.Ref()] = deleted == nil && isHook(o)
		if deleted != nil {
			s.deleted[o.Ref()] = deleted.GetUID()
		}
		return err
	})
	s.undeleted = s.undeleted || err != nil
	return s.fail(err)
}

// remove deletes an object, unless the release's successor has it.
func (s *session) remove(pruner apply.Pruner, ref object.Ref) (deleted *unstructured.Unstructured, err error) {
	if next := s.Successor; next != nil && next.Record.has(ref) {
		return nil, apply.HandOver(s.ctx, s.Cluster, ref, pruner.Owner, next.Owner())
	}
	return pruner.Delete(s.ctx, ref)
}

func isHook(o metav1.Object) bool { return o.GetAnnotations()[releasev1.HookAnnotation] != "" }

func refsOf(resources kube.ResourceList) []object.Ref {
	refs := make([]object.Ref, len(resources))
	for i, info := range resources {
		refs[i] = refOf(info)
	}
	return refs
}

func refOf(info *resource.Info) object.Ref {
	return object.NewRef(info.Mapping.GroupVersionKind.GroupKind(), info.Namespace, info.Name)
}

func objectsOf(resources kube.ResourceList) []*object.Object {
	objects := make([]*object.Object, len(resources))
	for i, info := range resources {
		objects[i] = objectOf(info)
	}
	return objects
}

// byKind keeps Helm's order of kinds, works on the objects of one kind at once, and stops at the
// first kind that fails.
func byKind[T *resource.Info | *object.Object](items []T, work func(T) error) error {
	kindOf := func(item T) schema.GroupVersionKind {
		if info, ok := any(item).(*resource.Info); ok {
			return info.Object.(runtime.Unstructured).GetObjectKind().GroupVersionKind()
		}
		return any(item).(*object.Object).GroupVersionKind()
	}
	for len(items) > 0 {
		end := slices.IndexFunc(items, func(item T) bool { return kindOf(item) != kindOf(items[0]) })
		if end < 0 {
			end = len(items)
		}
		if err := inParallel(items[:end], work); err != nil {
			return err
		}
		items = items[end:]
	}
	return nil
}

// parallelRequests bounds the requests of one action.
const parallelRequests = 8

// inParallel returns the error of the first item that failed, so that messages do not vary.
func inParallel[T any](items []T, work func(T) error) error {
	errs := make([]error, len(items))
	slots := make(chan struct{}, parallelRequests)
	var group sync.WaitGroup
	for i, item := range items {
		slots <- struct{}{}
		group.Go(func() {
			defer func() { <-slots }()
			errs[i] = fault.Survive(func() error { return work(item) })
		})
	}
	group.Wait()
	if at := slices.IndexFunc(errs, func(err error) bool { return err != nil }); at >= 0 {
		return errs[at]
	}
	return nil
}
