package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"strconv"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fluxapi "github.com/keelson-dev/keelson/api/flux"
	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
)

// forFlux puts an event into Flux's format.
func (e *event) forFlux() eventv1.Event {
	group := e.ref().Group
	result := eventv1.Event{
		InvolvedObject: e.Object, Severity: eventv1.EventSeverityInfo, Timestamp: metav1.NewTime(e.Time),
		Reason: e.Reason, Message: e.Message, Metadata: map[string]string{}, ReportingController: reportingController(group),
	}
	if e.Type == keelsonv1.EventFailed {
		result.Severity = eventv1.EventSeverityError
	}
	// notification-controller drops an event like one of the last five minutes. The token makes that hold
	// for a retry, and not for a second failure.
	own := map[string]string{eventv1.MetaRevisionKey: e.Revision, eventv1.MetaTokenKey: shortDigest(strconv.FormatInt(e.Time.UnixNano(), 10), e.Type, e.CommitStatus)}
	if e.CommitStatus && !e.CauseUnselected {
		own[eventv1.MetaCommitStatusKey] = eventv1.MetaCommitStatusUpdateValue
	}
	maps.Copy(own, e.Metadata)
	maps.Copy(result.Metadata, e.Annotations)
	for key, value := range own {
		if value != "" {
			result.Metadata[group+"/"+key] = value
		}
	}
	return result
}

// reportingController keeps the originals' names, by which people route their alerts.
func reportingController(group string) string {
	switch group {
	case fluxapi.Kustomization.Group:
		return "kustomize-controller"
	case fluxapi.HelmRelease.Group:
		return "helm-controller"
	case fluxapi.GitRepository.Group:
		return "source-controller"
	case fluxapi.ArtifactGenerator.Group:
		return "source-watcher"
	}
	return "keelson"
}

// sendFlux posts an event as Flux's controllers do.
func sendFlux(ctx context.Context, c *cluster.Cluster, address string, e *event) error {
	route, err := routeTo(ctx, c, address)
	if err != nil {
		return err
	}
	body, err := json.Marshal(e.forFlux())
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, route.url, bytes.NewReader(body))
	if err != nil {
		return withoutSecrets(err)
	}
	request.Header.Set("Content-Type", "application/json")
	// Following a redirect would turn the request into a GET, whose success means nothing.
	client := http.Client{Transport: route.transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return route.explain(withoutSecrets(err))
	}
	defer response.Body.Close()
	// notification-controller answers 429 to an event that it has had already.
	if code := response.StatusCode; code >= http.StatusMultipleChoices && code != http.StatusTooManyRequests {
		return route.explain(statusError(code))
	}
	return nil
}
