package addon

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

// AnnotationCause holds the CauseRecord of an add-on's stored status.
const AnnotationCause = "keelson.dev/cause"

const causeFormat = 1

// CauseRecord is why an add-on is not ready, as data, for a process that only reads its status. No
// API's status has a field for that.
type CauseRecord struct {
	Cause    fault.Cause `json:"cause,omitzero"`
	WaitsFor object.Ref  `json:"waitsFor,omitzero"`
	// Failed says which inputs a failure is of. A status may have no generation, and values have none.
	Failed Inputs `json:"failed,omitzero"`
	// Applied says that a failure is only one of health, which a reader can judge for itself.
	Applied bool `json:"applied,omitempty"`
	// Stalled is for an API that has no such condition.
	Stalled bool `json:"stalled,omitempty"`
	// Own marks a wait that is not for a declared dependency, where nothing else would tell that.
	Own bool `json:"own,omitempty"`
}

// IsOfWait reports whether the record is of neither a failure nor an unhealthy object.
func (r CauseRecord) IsOfWait() bool { return r.Failed == Inputs{} && r.Cause.In == object.Ref{} }

// Inputs identifies what an add-on was built from.
type Inputs struct {
	// Object is a digest of the add-on's object, and Values that of its release's values, if they are known.
	Object string `json:"object,omitempty"`
	Values string `json:"values,omitempty"`
}

// Differ compares the parts that both know.
func (i Inputs) Differ(other Inputs) bool {
	differ := func(a, b string) bool { return a != "" && b != "" && a != b }
	return differ(i.Object, other.Object) || differ(i.Values, other.Values)
}

// Annotation returns the value of AnnotationCause, which is "" if there is nothing to record.
func (r CauseRecord) Annotation() string {
	if r == (CauseRecord{}) {
		return ""
	}
	text, _ := json.Marshal(struct { // It holds only strings.
		Format int `json:"format"`
		CauseRecord
	}{causeFormat, r})
	return string(text)
}

// RecordedCause returns the cause behind the message of a stored status, given the object's annotations.
func RecordedCause(annotations map[string]string, message string) CauseRecord {
	var record CauseRecord
	stored := format.Record{Version: causeFormat}
	if stored.Decode([]byte(annotations[AnnotationCause]), &record) != nil {
		return CauseRecord{Cause: CauseInForeignStatus(message)}
	}
	return record
}

// The words of Go's network packages, of HTTP and of Git, as other controllers quote them.
var (
	refusedText     = regexp.MustCompile(`401 Unauthorized|403 Forbidden|authentication required|authorization failed|unable to authenticate|knownhosts: |x509: `)
	unreachableText = regexp.MustCompile(`connection refused|no such host|i/o timeout|502 Bad Gateway|503 Service Unavailable|504 Gateway Timeout`)
)

// CauseInForeignStatus classifies a status that another controller has written, of which there is only the text.
func CauseInForeignStatus(message string) fault.Cause {
	switch cause := fault.CauseInText(message); {
	case cause.Type != "":
		return cause
	case refusedText.MatchString(message):
		return fault.Cause{Type: fault.SourceRefused}
	case unreachableText.MatchString(message):
		return fault.Cause{Type: fault.SourceUnreachable}
	}
	return fault.Cause{}
}

// ErrNotApplied is the wait of an add-on or object that no process has written or acted on yet.
var ErrNotApplied = fault.WithCause(fault.Cause{Type: fault.NoOperator}, fault.Waitf("has not been applied yet"))

// NotApplied is ErrNotApplied as a status.
var NotApplied = Status{State: Waiting, Message: ErrNotApplied.Error(), Cause: fault.CauseOf(ErrNotApplied)}

// Suspension names what suspends an add-on.
type Suspension struct {
	Addon object.Ref
	// Field is the field of its spec that is true, or its API's annotation, or "" if `keelson suspend` has annotated it.
	Field string
}

// The fields that suspend.
const (
	FieldSuspend = "suspend"
	FieldHold    = "hold"
)

// String tells a person how to end the suspension.
func (s Suspension) String() string {
	if s.Field == "" {
		return "run: keelson resume " + s.Addon.Name
	}
	if strings.Contains(s.Field, "/") {
		return "remove the annotation " + s.Field + " from " + s.Addon.String()
	}
	return "set " + s.Field + ": false in " + s.Addon.String()
}

// Cause is the root cause of a wait for the suspension to end.
func (s Suspension) Cause() fault.Cause {
	if s.Field == FieldHold {
		return fault.Cause{Type: fault.Held, Object: s.Addon}
	}
	return fault.Cause{Type: fault.Suspended, Object: s.Addon, Detail: s.Field}
}
