package upgrade

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// folderMark stands in a recording for the folder that was applied from.
const folderMark = "$FOLDER"

// A recording is what a release left in a cluster.
type recording struct {
	// Nodes holds the UID of each node, by name.
	Nodes   map[string]types.UID `json:"nodes"`
	Objects []storedObject       `json:"objects"`
}

type storedObject struct {
	Resource schema.GroupVersionResource `json:"resource"`
	Object   *unstructured.Unstructured  `json:"object"`
}

// list returns the objects that Keelson has written, but for its events and its lease.
func (w *world) list() (found []storedObject) {
	lists := must.Get(w.Cluster.Client.Discovery().ServerPreferredResources())
	listable := discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "create"}}, lists)
	for resource := range must.Get(discovery.GroupVersionResources(listable)) {
		if slices.Contains([]string{"events", "leases", "endpoints"}, resource.Resource) {
			continue
		}
		for _, o := range must.Get(w.Dynamic.Resource(resource).List(w.T.Context(), metav1.ListOptions{})).Items {
			// A test that takes every field from an object leaves it without a manager.
			if managers := o.GetManagedFields(); len(managers) == 0 || slices.ContainsFunc(managers, byKeelson) {
				found = append(found, storedObject{resource, &o})
			}
		}
	}
	slices.SortFunc(found, func(a, b storedObject) int { return object.Compare(object.RefOf(a.Object), object.RefOf(b.Object)) })
	return found
}

// byKeelson goes by exclusion, since Keelson also writes under the names of the controllers that it replaces.
func byKeelson(entry metav1.ManagedFieldsEntry) bool {
	cluster := []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kwok", "api-priority-and-fairness", "clusterrole-aggregation"}
	return entry.Subresource == "" && entry.Manager != sandboxtest.UserAgent && entry.Manager != filepath.Base(os.Args[0]) &&
		!slices.ContainsFunc(cluster, func(prefix string) bool { return strings.HasPrefix(entry.Manager, prefix) })
}

func (w *world) nodeUIDs() map[string]types.UID {
	uids := map[string]types.UID{}
	for _, node := range must.Get(w.Cluster.Client.CoreV1().Nodes().List(w.T.Context(), metav1.ListOptions{})).Items {
		uids[node.Name] = node.UID
	}
	return uids
}

// quotedFolder is the world's folder as JSON spells it.
func (w *world) quotedFolder() []byte {
	return bytes.Trim(must.Get(json.Marshal(must.Get(filepath.EvalSymlinks(w.Dir)))), `"`)
}

func (w *world) save(path string) {
	text := must.Get(json.MarshalIndent(recording{Nodes: w.nodeUIDs(), Objects: w.list()}, "", " "))
	var packed bytes.Buffer
	writer := must.Get(gzip.NewWriterLevel(&packed, gzip.BestCompression))
	must.Get(writer.Write(bytes.ReplaceAll(text, w.quotedFolder(), []byte(folderMark))))
	must.Succeed(w.T, writer.Close())
	must.Succeed(w.T, os.WriteFile(path, packed.Bytes(), 0o644))
}

var observedGeneration = regexp.MustCompile(`"observedGeneration": \d+`)

// restore creates a recording's objects. The API server gives each a new UID and generation 1, so what
// refers to those is changed to match.
func (w *world) restore(path string) {
	text := must.Get(io.ReadAll(must.Get(gzip.NewReader(bytes.NewReader(must.Get(os.ReadFile(path)))))))
	text = bytes.ReplaceAll(text, []byte(folderMark), w.quotedFolder())
	text = observedGeneration.ReplaceAll(text, []byte(`"observedGeneration": 1`))
	var recorded recording
	must.Succeed(w.T, json.Unmarshal(text, &recorded))

	var renames []string
	for name, uid := range w.nodeUIDs() {
		renames = append(renames, string(recorded.Nodes[name]), string(uid))
	}
	// An object waits for its CRD, its Namespace and its owners.
	pending := recorded.Objects
	sandboxtest.Eventually(w.T, func() (failure error) {
		var later []storedObject
		for _, stored := range pending {
			uid, err := w.create(stored, renames)
			if err != nil {
				later, failure = append(later, stored), fmt.Errorf("restore %s: %w", object.RefOf(stored.Object), err)
				continue
			}
			renames = append(renames, string(stored.Object.GetUID()), string(uid))
		}
		pending = later
		return failure
	})
}

// create restores one object, with its status and its field managers. renames pairs old UIDs with new ones.
func (w *world) create(stored storedObject, renames []string) (types.UID, error) {
	for _, owner := range stored.Object.GetOwnerReferences() {
		if !slices.Contains(renames, string(owner.UID)) {
			return "", fmt.Errorf("its owner %s does not exist", owner.Name)
		}
	}
	o := &unstructured.Unstructured{}
	must.Succeed(w.T, o.UnmarshalJSON([]byte(strings.NewReplacer(renames...).Replace(string(must.Get(stored.Object.MarshalJSON()))))))
	o.SetUID("")
	o.SetResourceVersion("")
	ctx, client := w.T.Context(), w.Dynamic.Resource(stored.Resource).Namespace(o.GetNamespace())
	created, err := client.Create(ctx, o, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	replace := func(path string, value any, subresource ...string) {
		patch := must.Get(json.Marshal([]map[string]any{{"op": "add", "path": path, "value": value}}))
		must.Get(client.Patch(ctx, o.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{}, subresource...))
	}
	// The cluster's own controllers write the status of a built-in kind.
	if kind := o.GroupVersionKind(); o.Object["status"] != nil && !scheme.Scheme.Recognizes(kind) && kind.GroupKind() != object.CRD {
		replace("/status", o.Object["status"], "status")
	}
	replace("/metadata/managedFields", o.GetManagedFields())
	return created.GetUID(), nil
}
