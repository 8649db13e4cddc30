package sandbox

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// Request is one line of an audit log.
type Request struct {
	// Verb is Kubernetes' own: get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	// URI is the path and query. It alone describes a request that names no resource, such as discovery.
	URI string

	Group, Resource, Subresource, Namespace, Name string

	// User is whom the request acted as: the impersonated user, if there is one.
	User      string
	UserAgent string
	DryRun    bool
	Code      int
	// Received is when the request began, to the microsecond.
	Received time.Time
}

// IsWrite says whether the request tried to change a resource, successfully or not. A dry run does not.
func (r Request) IsWrite() bool {
	return !r.DryRun && slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
}

func (r Request) String() string { return fmt.Sprintf("%s %s (%d)", r.Verb, r.URI, r.Code) }

// ReadAuditLog returns the requests logged from a byte offset on, and the offset of the next one.
// A request is in the log by the time its client has read the whole response; a watch, by the time it has begun.
func ReadAuditLog(path string, offset int64) ([]Request, int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, 0, err
	}

	var requests []Request
	for reader := bufio.NewReader(file); ; {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return requests, offset, nil // An unfinished line is left for the next call.
		}
		if err != nil {
			return nil, 0, err
		}
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, 0, fmt.Errorf("%s at byte %d: %w", path, offset, err)
		}
		requests = append(requests, newRequest(&event))
		offset += int64(len(line))
	}
}

func newRequest(event *auditv1.Event) Request {
	r := Request{Verb: event.Verb, URI: event.RequestURI, User: event.User.Username, UserAgent: event.UserAgent, DryRun: isDryRun(event)}
	r.Received = event.RequestReceivedTimestamp.Time
	if user := event.ImpersonatedUser; user != nil {
		r.User = user.Username
	}
	if ref := event.ObjectRef; ref != nil {
		r.Group, r.Resource, r.Subresource, r.Namespace, r.Name = ref.APIGroup, ref.Resource, ref.Subresource, ref.Namespace, ref.Name
	}
	if status := event.ResponseStatus; status != nil {
		r.Code = int(status.Code)
	}
	return r
}

// isDryRun looks in the query and, as a delete may carry its options there, in the body.
func isDryRun(event *auditv1.Event) bool {
	if uri, err := url.ParseRequestURI(event.RequestURI); err == nil && uri.Query().Has("dryRun") {
		return true
	}
	var options metav1.DeleteOptions
	return event.RequestObject != nil && json.Unmarshal(event.RequestObject.Raw, &options) == nil && len(options.DryRun) > 0
}
