package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/object"
	"github.com/keelson-dev/keelson/internal/settings"
)

// controllerName is that of Flux's program, of its Service and its account, and of the destination.
const controllerName = "notification-controller"

// addressKey is the key of a destination's Secret, as in that of a Flux Provider.
const addressKey = "address"

// destination is where events go.
type destination struct {
	name string
	// secret holds the address. It is empty for notification-controller.
	secret  object.Ref
	address string
	// events is empty for all.
	events []keelsonv1.EventType
	// problem says why nothing can be sent.
	problem error
}

func (d destination) wants(e *event) bool {
	return d.name == controllerName || (!e.CommitStatus && (len(d.events) == 0 || slices.Contains(d.events, e.Type)))
}

// findDestinations reads no Secret. It returns those that it has found also beside an error.
func findDestinations(ctx context.Context, view *cluster.View, address string) (found []destination, err error) {
	if address == "" {
		address, err = defaultAddress(ctx, view)
	}
	if address != "" {
		found = append(found, destination{name: controllerName, address: address})
	}
	o, readErr := view.Get(ctx, settings.Ref)
	var stored keelsonv1.ClusterSettings
	if o != nil {
		readErr = o.Decode(&stored)
	}
	for _, wanted := range stored.Spec.Notifications {
		secret := object.NewRef(object.Secret, cmp.Or(wanted.SecretRef.Namespace, keelsonv1.SystemNamespace), wanted.SecretRef.Name)
		switch at := slices.IndexFunc(found, func(d destination) bool { return d.secret == secret }); {
		case at < 0:
			found = append(found, destination{name: secret.String(), secret: secret, events: wanted.Events})
		case len(found[at].events) == 0 || len(wanted.Events) == 0:
			found[at].events = nil
		default:
			found[at].events = append(found[at].events, wanted.Events...)
		}
	}
	return found, errors.Join(err, readErr)
}

// readAddress fills in the address from the Secret, or else the problem.
func (d *destination) readAddress(ctx context.Context, view *cluster.View) {
	if d.secret == (object.Ref{}) {
		return
	}
	var secret corev1.Secret
	switch o, err := view.Get(ctx, d.secret); {
	case err != nil:
		d.problem = err
	case o == nil:
		d.problem = errors.New("it does not exist")
	case o.Decode(&secret) != nil || len(secret.Data[addressKey]) == 0:
		d.problem = errors.New("it has no key " + addressKey)
	default:
		d.address = strings.TrimSpace(strings.TrimPrefix(string(secret.Data[addressKey]), "\ufeff"))
		d.problem = checkShoutrrr(d.address)
	}
}

// statusError is an HTTP answer that is no success.
type statusError int

func (e statusError) Error() string {
	return fmt.Sprintf("it answers %d %s", int(e), http.StatusText(int(e)))
}

// isRejection reports whether an error is about the event itself, so that sending it again is of no use.
func isRejection(err error) bool {
	status, _ := errors.AsType[statusError](err)
	return status == http.StatusBadRequest || status == http.StatusRequestEntityTooLarge || status == http.StatusUnprocessableEntity
}

var errTimeout = errors.New("it does not answer in time")

// withoutSecrets names the sort of a failure to send, and quotes nothing: libraries put the address into
// their errors, whole or in parts, and so may a server.
func withoutSecrets(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	for code := http.StatusBadRequest; code <= http.StatusNetworkAuthenticationRequired; code++ {
		if words := http.StatusText(code); words != "" && strings.Contains(text, fmt.Sprint(code, " ", words)) {
			return statusError(code)
		}
	}
	switch has := func(part string) bool { return strings.Contains(text, part) }; {
	case has("connection refused"):
		return errors.New("it refuses the connection")
	case has("no such host"), has("server misbehaving"):
		return errors.New("its host name cannot be resolved")
	case has("x509: "):
		return errors.New("its certificate is not trusted")
	case has("timeout"), has("deadline exceeded"):
		return errTimeout
	case has("unreachable"), has("no route to host"):
		return errors.New("there is no route to it")
	}
	return errors.New("it cannot be reached, or does not accept the event")
}
