package fleet

import (
	"cmp"
	"encoding/json"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

const (
	// workSize stays under the 512,000 bytes of manifests that a hub takes in one ManifestWork.
	workSize = 500_000
	// ChunkSize is the most content in one Secret that fits there in base64.
	ChunkSize = 360_000

	// labelPart tells the work that holds a cluster's AddonSet from those that hold its content.
	labelPart            = "keelson.dev/part"
	partSet, partContent = "set", "content"
	// annotationSent holds a receipt.
	annotationSent = "keelson.dev/sent"
	receiptFormat  = 1
)

var (
	workKind  = schema.GroupVersionKind{Group: "work.open-cluster-management.io", Version: "v1", Kind: "ManifestWork"}
	addonSets = schema.GroupResource{Group: keelsonv1.GroupName, Resource: "addonsets"}
)

// receipt says what a cluster's works were made from.
type receipt struct {
	Format int       `json:"format"`
	Digest string    `json:"digest"`
	Retry  string    `json:"retry,omitempty"`
	At     time.Time `json:"at"`
	// Parts names the works that hold the content.
	Parts []string `json:"parts"`
}

// attempt marks the AddonSet, so that feedback can be told from that of any earlier one.
func (r receipt) attempt() int64 { return r.At.UnixMilli() }

// The parts of the ManifestWork API that are used.
type (
	workSpec struct {
		Workload struct {
			Manifests []*object.Object `json:"manifests"`
		} `json:"workload"`
		DeleteOption *deleteOption    `json:"deleteOption,omitempty"`
		Configs      []manifestConfig `json:"manifestConfigs,omitempty"`
	}
	deleteOption struct {
		Policy string `json:"propagationPolicy"`
	}
	manifestConfig struct {
		Resource resourceIdentifier `json:"resourceIdentifier"`
		Feedback []feedbackRule     `json:"feedbackRules"`
		Update   updateStrategy     `json:"updateStrategy"`
	}
	resourceIdentifier struct {
		Group    string `json:"group"`
		Resource string `json:"resource"`
		Name     string `json:"name"`
	}
	feedbackRule struct {
		Type  string     `json:"type"`
		Paths []jsonPath `json:"jsonPaths"`
	}
	jsonPath struct {
		Name string `json:"name"`
		Path string `json:"path"`
	}
	updateStrategy struct {
		Type  string `json:"type"`
		Apply struct {
			Force bool `json:"force"`
		} `json:"serverSideApply"`
	}
	workStatus struct {
		Conditions []metav1.Condition `json:"conditions"`
		Resources  struct {
			Manifests []struct {
				Conditions []metav1.Condition `json:"conditions"`
				Feedback   struct {
					Values []struct {
						Name  string        `json:"name"`
						Value feedbackValue `json:"fieldValue"`
					} `json:"values"`
				} `json:"statusFeedback"`
			} `json:"manifests"`
		} `json:"resourceStatus"`
	}
	feedbackValue struct {
		Integer int64  `json:"integer"`
		String  string `json:"string"`
	}
)

func setWorkName(rollout string) string { return "keelson-" + rollout }

func newWork(cluster, name, rollout, part string, spec workSpec) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(map[string]any{"apiVersion": workKind.GroupVersion().String(), "kind": workKind.Kind, "spec": spec})
	if err != nil {
		return nil, err
	}
	work := &unstructured.Unstructured{}
	err = work.UnmarshalJSON(data)
	work.SetNamespace(cluster)
	work.SetName(name)
	work.SetLabels(map[string]string{keelsonv1.LabelRollout: rollout, labelPart: part})
	return work, err
}

// worksOf returns the works that hold a set's content, each named by what it holds, and last that of the set.
func worksOf(cluster string, set *keelsonv1.AddonSet, chunks []*object.Object, sent receipt) (works []*unstructured.Unstructured, err error) {
	var parts []workSpec
	room := 0
	for _, chunk := range chunks {
		data, _ := chunk.MarshalJSON()
		if room -= len(data); room < 0 {
			parts, room = append(parts, workSpec{}), workSize-len(data)
		}
		last := &parts[len(parts)-1].Workload
		last.Manifests = append(last.Manifests, chunk)
	}
	for _, part := range parts {
		work, err := newWork(cluster, setWorkName(set.Name)+"-"+shortDigest(part), set.Name, partContent, part)
		if err != nil {
			return nil, err
		}
		works, sent.Parts = append(works, work), append(sent.Parts, work.GetName())
	}
	work, err := setWork(cluster, set, sent)
	return append(works, work), err
}

func setWork(cluster string, set *keelsonv1.AddonSet, sent receipt) (*unstructured.Unstructured, error) {
	set.Spec.Attempt = sent.attempt()
	// The agent may do nothing with a custom resource until a role with this label says so.
	role, err := object.FromTyped(&rbacv1.ClusterRole{
		TypeMeta:   metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole"},
		ObjectMeta: metav1.ObjectMeta{Name: "keelson:rollout:" + set.Name, Labels: map[string]string{"open-cluster-management.io/aggregate-to-work": "true"}},
		Rules: []rbacv1.PolicyRule{{
			APIGroups: []string{addonSets.Group}, Resources: []string{addonSets.Resource}, ResourceNames: []string{set.Name},
			Verbs: []string{"get", "create", "update", "patch"},
		}},
	})
	if err != nil {
		return nil, err
	}
	manifest, err := object.FromTyped(set)
	if err != nil {
		return nil, err
	}
	// An agent removes what a hub no longer has, as after a restore. That must not uninstall every add-on.
	spec := workSpec{DeleteOption: &deleteOption{Policy: "Orphan"}, Configs: setConfigs(set.Name)}
	spec.Workload.Manifests = []*object.Object{role, manifest}
	work, err := newWork(cluster, setWorkName(set.Name), set.Name, partSet, spec)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(sent)
	work.SetAnnotations(map[string]string{annotationSent: string(text)})
	return work, err
}

// sentWork is a work as the hub has it. Its receipt is empty if there is no work, or none that can be read.
type sentWork struct {
	receipt
	// unreadable is why the receipt cannot be read. The cluster's works are then neither written nor deleted.
	unreadable error
	status     workStatus
	// applied is the agent's word on the present generation, and nil until it gives one.
	applied *metav1.Condition
	// revision is that of its AddonSet.
	revision string
	// asked is the time of its question, if it has one.
	asked time.Time
}

func readWork(o *object.Object) (work sentWork) {
	var stored struct {
		Spec struct {
			Workload struct {
				Manifests []struct {
					Spec keelsonv1.AddonSetSpec `json:"spec"`
				} `json:"manifests"`
			} `json:"workload"`
			Configs []manifestConfig `json:"manifestConfigs"`
		} `json:"spec"`
		Status workStatus `json:"status"`
	}
	if o == nil || o.Decode(&stored) != nil {
		return work
	}
	if text := o.Annotations[annotationSent]; text != "" {
		record := format.Record{Name: "annotation " + annotationSent + " of " + o.Ref().String(), Version: receiptFormat, Repair: "remove it"}
		if err := record.Decode([]byte(text), &work.receipt); err != nil {
			return sentWork{unreadable: err}
		}
	}
	if applied := meta.FindStatusCondition(stored.Status.Conditions, "Applied"); applied != nil && applied.ObservedGeneration == o.Generation {
		work.applied = applied
	}
	for _, manifest := range stored.Spec.Workload.Manifests {
		work.revision = cmp.Or(manifest.Spec.Revision, work.revision)
	}
	work.status, work.asked = stored.Status, lastQuestion(stored.Spec.Configs)
	return work
}
