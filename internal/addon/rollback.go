package addon

import (
	"encoding/json"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/format"
	"github.com/keelson-dev/keelson/internal/object"
)

// AnnotationRollback holds the request of `keelson rollback`.
const AnnotationRollback = "keelson.dev/rollback"

const rollbackFormat = 1

type rollbackRecord struct {
	Format   int `json:"format"`
	Revision int `json:"revision"`
	// Spec identifies the add-on's spec at the time of the request.
	Spec string `json:"spec"`
}

// RollbackAnnotation returns the value that holds a stored add-on at a revision until its spec changes.
func RollbackAnnotation(o *object.Object, revision int) string {
	text, _ := json.Marshal(rollbackRecord{rollbackFormat, revision, specDigest(o)}) // It holds nothing that can fail.
	return string(text)
}

// RollbackOf returns the revision at which a stored add-on is held, or zero. ended says that it has the
// annotation, and that its spec has changed since.
func RollbackOf(o *object.Object) (revision int, ended bool, err error) {
	text, has := o.Annotations[AnnotationRollback]
	if !has {
		return 0, false, nil
	}
	var read rollbackRecord
	record := format.Record{Name: "annotation " + AnnotationRollback, Version: rollbackFormat, Repair: "run: keelson resume " + o.Name}
	switch err := record.Decode([]byte(text), &read); {
	case err != nil:
		return 0, false, err
	case read.Revision < 1:
		return 0, false, record.Damaged()
	case read.Spec != specDigest(o):
		return 0, true, nil
	}
	return read.Revision, false, nil
}

// specDigest covers the add-on's spec and its local files. It leaves out what changes without a person's doing,
// such as a rotated Secret or the newest version in a range, since that must not bring back the bad revision.
func specDigest(o *object.Object) string {
	spec, _ := o.ToUnstructured().Object["spec"].(map[string]any)
	delete(spec, FieldSuspend)
	return object.Digest(spec, o.Annotations[keelsonv1.AnnotationContent])
}

// RollbackAdvice tells a person how a rollback ends.
func RollbackAdvice(addon object.Ref) string {
	return "change its spec, or run: keelson resume " + addon.Name
}
