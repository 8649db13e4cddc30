package fault

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-dev/keelson/internal/object"
)

func TestCauseOf(t *testing.T) {
	pods, secret := schema.GroupResource{Resource: "pods"}, object.NewRef(object.Secret, "web", "tls")
	invalid := func(detail string) error {
		return apierrors.NewInvalid(object.Job, "x", field.ErrorList{field.Invalid(field.NewPath("spec"), "", detail)})
	}
	conflict := apierrors.NewApplyConflict([]metav1.StatusCause{{Type: metav1.CauseTypeFieldManagerConflict}}, `Apply failed with 1 conflict: conflict with "tuner": .data.key`)
	for name, c := range map[string]struct {
		err  error
		want Cause
	}{
		"none":                   {nil, Cause{}},
		"words alone":            {errors.New("image pull failed: violates PodSecurity"), Cause{}},
		"a missing Secret":       {WaitForMissing(secret), Cause{Type: MissingSecret, Object: secret}},
		"the deeper cause":       {WithCause(Cause{Type: Hook}, WithCause(Cause{Type: ImagePull}, errors.New("x"))), Cause{Type: ImagePull}},
		"the server's is deeper": {WithCause(Cause{Type: Hook}, conflict), Cause{Type: FieldConflict, Detail: "tuner"}},
		"quota":                  {apierrors.NewForbidden(pods, "x", errors.New("exceeded quota: small, requested: pods=1")), Cause{Type: Quota, Detail: "small"}},
		"pod security":           {apierrors.NewForbidden(pods, "x", errors.New(`violates PodSecurity "restricted:latest"`)), Cause{Type: PodSecurity}},
		"webhook":                {apierrors.NewInternalError(errors.New(`failed calling webhook "a.example.com": connection refused`)), Cause{Type: Webhook}},
		"immutable":              {invalid("field is immutable"), Cause{Type: Immutable}},
		"otherwise invalid":      {invalid("must be positive"), Cause{}},
		"the object is gone":     {apierrors.NewNotFound(schema.GroupResource{Resource: "secrets"}, "x"), Cause{}},
	} {
		if got := CauseOf(c.err); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
		if c.err == nil {
			continue
		}
		if got := CauseOf(Stall(fmt.Errorf(`exceeded quota: other, conflict with "other": %w`, c.err))); got != c.want {
			t.Errorf("%s, in other words: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestACauseIsRedacted(t *testing.T) {
	cause := Cause{Type: CrashLoop, Object: object.NewRef(object.Pod, "web", "hunter2-0"), Detail: "hunter2"}
	got := cause.Redacted(func(text string) string { return strings.ReplaceAll(text, "hunter2", "***") })
	if want := (Cause{Type: CrashLoop, Object: object.NewRef(object.Pod, "web", "***-0"), Detail: "***"}); got != want {
		t.Errorf("got %+v", got)
	}
}
