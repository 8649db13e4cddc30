package reconcile

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/addon"
	"github.com/keelson-dev/keelson/internal/object"
)

// sendEvents does its best: an event that is lost costs nothing but itself.
func (rc *Context) sendEvents(ctx context.Context, o *object.Object, events []addon.Event) {
	namespace := cmp.Or(o.Namespace, metav1.NamespaceDefault)
	source := cmp.Or(rc.API.EventSource, "keelson")
	for _, event := range events {
		now, kind := metav1.Now(), corev1.EventTypeNormal
		if event.Warning {
			kind = corev1.EventTypeWarning
		}
		if event.Reason == addon.ReasonDriftCorrected {
			rc.Engine.Log.Info(event.Reason, "addon", rc.Ref.ID(), "message", event.Message)
		}
		if rc.Engine.OnEvent != nil {
			rc.Engine.OnEvent(rc.Ref, event)
		}
		_, _ = rc.Engine.Cluster.Typed.CoreV1().Events(namespace).Create(ctx, &corev1.Event{
			ObjectMeta:     metav1.ObjectMeta{Name: fmt.Sprintf("%.200s.%x", o.Name, now.UnixNano())},
			InvolvedObject: corev1.ObjectReference{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name, UID: o.UID},
			Type:           kind, Reason: event.Reason, Message: event.Message,
			Source: corev1.EventSource{Component: source}, ReportingController: source,
			FirstTimestamp: now, LastTimestamp: now, Count: 1,
		}, metav1.CreateOptions{})
	}
}

// Notify has an event sent when the reconcile ends.
func (rc *Context) Notify(warning bool, reason, message string) {
	rc.events = append(rc.events, addon.Event{Warning: warning, Reason: reason, Message: rc.OneLine(message)})
}
