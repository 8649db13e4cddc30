package notify

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
	"github.com/nicholas-fedor/shoutrrr/pkg/util/jsonclient"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/fault"
)

// webhookService is shoutrrr's name for a plain webhook.
const webhookService = "generic"

func init() { jsonclient.DefaultClient = telegramClient{jsonclient.DefaultClient} }

// telegramClient words each failure as Telegram's API would. shoutrrr takes any other, such as a refused connection, for a success.
type telegramClient struct{ jsonclient.Client }

func (c telegramClient) Post(url string, request, response any) error {
	err := c.Client.Post(url, request, response)
	if err == nil {
		return nil
	}
	body, _ := json.Marshal(map[string]string{"description": err.Error()}) // A text cannot fail.
	return jsonclient.Error{Body: string(body)}
}

// checkShoutrrr makes no request, and so does not notice all that is wrong with an address.
func checkShoutrrr(address string) error {
	var services router.ServiceRouter
	name, _, err := services.ExtractServiceName(address)
	if err == nil {
		_, err = services.NewService(name)
	}
	if err != nil {
		return errors.New("its " + addressKey + " is not one URL of a service that shoutrrr knows, such as slack://TOKEN@CHANNEL or generic+https://HOST/PATH")
	}
	return nil
}

// sendShoutrrr delivers an event as text. The library's calls cannot be cancelled, so each holds one of
// slots until it returns, however long after ctx that is.
func sendShoutrrr(ctx context.Context, address string, e *event, slots chan struct{}) error {
	select {
	case slots <- struct{}{}:
	default:
		return errTimeout
	}
	done := make(chan error, 1)
	go func() {
		defer func() { <-slots }()
		var unusable bool
		err := withoutSecrets(fault.Survive(func() error {
			service, err := new(router.ServiceRouter).Locate(address)
			if err != nil {
				unusable = true
				return err
			}
			if service.GetID() == webhookService {
				return service.Send(e.text(), e.fields())
			}
			return service.Send(escapeMarkup(service.GetID(), e.text()), &types.Params{})
		}))
		if unusable {
			err = errors.New("shoutrrr cannot use its " + addressKey + "; compare that with the form of the service's URL")
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return errTimeout
	}
}

// text is the event for a person.
func (e *event) text() string {
	text := e.ref().String() + map[keelsonv1.EventType]string{
		keelsonv1.EventReady: " is ready", keelsonv1.EventFailed: " has failed", keelsonv1.EventRecovered: " has recovered", keelsonv1.EventDriftCorrected: " had drifted",
	}[e.Type]
	if e.Revision != "" && !strings.Contains(e.Message, e.Revision) {
		text += " at " + e.Revision
	}
	return strings.TrimSpace(text + ": " + e.Message + "\n" + e.Next)
}

// fields go beside the text into the JSON of a plain webhook.
func (e *event) fields() *types.Params {
	return &types.Params{
		"event": string(e.Type), "reason": e.Reason, "revision": e.Revision, "time": e.Time.UTC().Format(time.RFC3339),
		"kind": e.Object.Kind, "namespace": e.Object.Namespace, "name": e.Object.Name,
	}
}

// escapeMarkup keeps a chat from reading mentions, links or tags into a message, which may quote a tenant's
// manifest. Only Slack has escapes that shoutrrr leaves alone; elsewhere a zero-width space breaks the markup.
func escapeMarkup(service, text string) string {
	const gap = "\u200b"
	mentions := []string{"@sha1:", "@sha1:", "@sha256:", "@sha256:", "@", "@" + gap}
	if service == "slack" {
		return strings.NewReplacer(append(mentions, "&", "&amp;", "<", "&lt;", ">", "&gt;")...).Replace(text)
	}
	return strings.NewReplacer(append(mentions, "<", "<"+gap, "](", "]"+gap+"(")...).Replace(text)
}
