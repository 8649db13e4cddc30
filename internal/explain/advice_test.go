package explain

import (
	"strings"
	"testing"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/engine"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/graph"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestRewordingAMessageChangesNoCause(t *testing.T) {
	chart := func(name string) object.Ref { return object.Ref{Kind: "HelmChart", Namespace: "web", Name: name} }
	app, database, decoy := chart("app"), chart("database"), chart("decoy")
	for _, c := range []struct {
		cause      fault.Cause
		want, next string
	}{
		{fault.Cause{}, "Failed", "keelson retry database"},
		{fault.Cause{Type: "OfALaterKeelson"}, "Failed", "keelson retry database"},
		{fault.Cause{Type: fault.ImagePull}, "ImagePull", "image's name"},
		{fault.Cause{Type: fault.CrashLoop, Object: object.NewRef(object.Pod, "web", "db-0"), Detail: "main"}, "CrashLoop", "--namespace web db-0 --container main"},
		{fault.Cause{Type: fault.Hook, Object: object.NewRef(object.Job, "web", "migrate")}, "Hook", "--namespace web Job/migrate"},
		{fault.Missing(object.NewRef(object.Secret, "web", "tls")), "MissingSecret", "Create Secret web/tls,"},
		{fault.Missing(object.NewRef(object.Namespace, "", "db")), "MissingNamespace", "Add Namespace db "},
		{fault.Missing(chart("other")), "MissingDependency", "Add HelmChart web/other "},
		{addon.Suspension{Addon: object.Ref{Kind: "AddonsLayer", Name: "base"}, Field: addon.FieldHold}.Cause(), "Held", "kubectl patch addonslayer base "},
		{addon.Suspension{Addon: database, Field: addon.FieldSuspend}.Cause(), "Suspended", "spec.suspend of HelmChart web/database"},
		{addon.Suspension{Addon: database}.Cause(), "Suspended", "keelson resume database"},
	} {
		for _, message := range []string{"", "is in other words", "waits for decoy: image pull failed; pass --allow-data-loss", "connection refused"} {
			// Each status goes through the annotation, as from an operator to the command.
			row := func(ref object.Ref, state addon.State, record addon.CauseRecord) engine.Row {
				stored := map[string]string{addon.AnnotationCause: record.Annotation()}
				if record != (addon.CauseRecord{}) {
					record = addon.RecordedCause(stored, message)
				}
				return engine.Row{Ref: ref, Outcome: addon.Outcome{Status: addon.Status{State: state, Message: message, Cause: record.Cause}, WaitsFor: record.WaitsFor}}
			}
			answer := Of(engine.Snapshot{Graph: graph.New, Rows: []engine.Row{
				row(app, addon.Waiting, addon.CauseRecord{WaitsFor: database}), row(database, addon.Failed, addon.CauseRecord{Cause: c.cause}),
				row(decoy, addon.Failed, addon.CauseRecord{Cause: fault.Cause{Type: fault.Quota}}),
			}}).Why(app)
			if answer.Cause != c.want || !strings.Contains(answer.Next, c.next) || len(answer.Chain) != 2 {
				t.Errorf("%+v with the message %q: got %+v, want %s and %q", c.cause, message, answer, c.want, c.next)
			}
		}
	}
}
