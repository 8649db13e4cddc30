package kubeadm

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	openshiftv1 "github.com/keelson-dev/keelson/api/openshift/v1"
	"github.com/keelson-dev/keelson/internal/format"
)

// A Ledger is the whole state of the rollout. It is stored before anything that it orders is started,
// and the object's status only repeats it.
type Ledger struct {
	Version int `json:"version"`
	// Revisions are in rising order. Issued is the highest number ever given.
	Revisions []Revision `json:"revisions,omitempty"`
	Issued    int32      `json:"issued,omitempty"`
	// Good is the last revision that every reachable node ran.
	Good Revision `json:"good,omitzero"`
	// Retry is the last request to try again that was seen.
	Retry string `json:"retry,omitempty"`
	Nodes []Node `json:"nodes,omitempty"`
	// Job is the one installer that may run, and Jobs counts all there have been.
	Job     *Job     `json:"job,omitempty"`
	Jobs    int      `json:"jobs,omitempty"`
	Signers *Signers `json:"signers,omitempty"`
}

// A Revision is one numbered state of the settings.
type Revision struct {
	Number   int32    `json:"number"`
	Reason   string   `json:"reason,omitempty"`
	Settings Settings `json:"settings"`
	// Reverts is the failed revision that this one takes back.
	Reverts int32 `json:"reverts,omitempty"`
	// Led is set once a controller manager with these settings has led and worked.
	Led bool `json:"led,omitempty"`
	// Failure says why the revision goes no further.
	Failure string `json:"failure,omitempty"`
}

// A Node is what has been done on one control-plane node.
type Node struct {
	openshiftv1.NodeStatus `json:",inline"`
	UID                    types.UID `json:"uid"`
	Host                   string    `json:"host,omitempty"`
	// Runs is the digest of its settings. Rewritten is set once its manifest was found without them.
	Runs      string `json:"runs,omitempty"`
	Rewritten bool   `json:"rewritten,omitempty"`
	// Trusts is the digest of the bundle that its API server was seen to accept, and Signs the
	// fingerprint of the signer that its controller manager has.
	Trusts string `json:"trusts,omitempty"`
	Signs  string `json:"signs,omitempty"`
	// Outdated holds the UID of each mirror pod from before the last job, which says nothing of the present.
	Outdated map[string]types.UID `json:"outdated,omitempty"`
	Setback  *Setback             `json:"setback,omitempty"`
}

// A Setback is a failure of the installer itself, after which it is run again.
type Setback struct {
	Task Task `json:"task"`
	// Goal is the revision or the signer that it was about. Another one need not wait.
	Goal  string      `json:"goal"`
	Count int         `json:"count"`
	Cause string      `json:"cause"`
	Until metav1.Time `json:"until"`
}

// A Job is an order, and the image that carries it out.
type Job struct {
	Order `json:",inline"`
	Image string `json:"image"`
}

// Signers is the state of the signer's rotation. It holds no key.
type Signers struct {
	// Bundle is the PEM of every signer that has not expired.
	Bundle string `json:"bundle"`
	// Newest is the fingerprint of the one that is to sign, and Published when it joined the bundle.
	Newest    string      `json:"newest"`
	Published metav1.Time `json:"published"`
	// Failure says why the rotation goes no further.
	Failure string `json:"failure,omitempty"`
}

// ParseLedger reads what String wrote.
func ParseLedger(text string) (*Ledger, error) {
	record := format.Record{Name: LedgerRef.String(), Version: FormatVersion, Repair: "delete it, and Keelson starts again from what the nodes run"}
	// yaml.Unmarshal guesses types from field names, and takes the wrong field under an embedded struct.
	data, err := yaml.YAMLToJSON([]byte(text))
	if err != nil {
		return nil, record.Damaged()
	}
	ledger := &Ledger{}
	return ledger, record.Decode(data, ledger)
}

func (l *Ledger) String() string {
	text, _ := yaml.Marshal(l) // It holds only plain values.
	return string(text)
}

// Latest returns the newest revision, or nil.
func (l *Ledger) Latest() *Revision {
	if len(l.Revisions) == 0 {
		return nil
	}
	return &l.Revisions[len(l.Revisions)-1]
}

// Asked returns the newest revision that was made from the spec, or nil.
func (l *Ledger) Asked() *Revision {
	for i, r := range slices.Backward(l.Revisions) {
		if r.Reverts == 0 {
			return &l.Revisions[i]
		}
	}
	return nil
}

func (l *Ledger) revision(number int32) *Revision {
	if at := slices.IndexFunc(l.Revisions, func(r Revision) bool { return r.Number == number }); at >= 0 {
		return &l.Revisions[at]
	}
	return nil
}

func (l *Ledger) node(name string) *Node {
	if at := slices.IndexFunc(l.Nodes, func(n Node) bool { return n.NodeName == name }); at >= 0 {
		return &l.Nodes[at]
	}
	return nil
}

func (l *Ledger) add(r Revision) {
	l.Issued++
	r.Number, r.Led = l.Issued, r.Settings.Digest() == l.Good.Settings.Digest()
	l.Revisions = append(l.Revisions, r)
}

// prune forgets the revisions past the limits, but none that is in use.
func (l *Ledger) prune(failedLimit, succeededLimit int32) {
	const defaultLimit = 5
	room := map[bool]int32{true: cmp.Or(failedLimit, defaultLimit), false: cmp.Or(succeededLimit, defaultLimit)}
	var kept []Revision
	for _, r := range slices.Backward(l.Revisions) {
		failed, asked := r.Failure != "", l.Asked()
		inUse := asked == nil || r.Number >= asked.Number ||
			slices.ContainsFunc(l.Nodes, func(n Node) bool { return n.CurrentRevision == r.Number || n.TargetRevision == r.Number })
		if inUse || room[failed] != 0 {
			kept = append(kept, r)
		}
		if room[failed] > 0 {
			room[failed]--
		}
	}
	slices.Reverse(kept)
	l.Revisions = kept
}
