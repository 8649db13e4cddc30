package notify

import (
	"strings"
	"testing"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
	"github.com/keelson-dev/keelson/internal/cloud/cloudtest"
)

// Only a network namespace keeps the services' own hosts out of reach.
func TestAnEventThatDoesNotArriveIsAnError(t *testing.T) {
	cloudtest.Run(t, func(t *testing.T, _ *cloudtest.Clouds) {
		const uuid = "11111111-4444-4444-8444-cccccccccccc"
		for _, address := range []string{
			"bark://:key@example.test", "discord://token@1", "generic://example.test/hook", "googlechat://chat.example.test/v1/spaces/a/messages?key=k&token=t",
			"gotify://example.test/Aaa.bbb.ccc.ddd", "ifttt://key/?events=a", "mattermost://example.test/token", "ntfy://example.test/topic",
			"opsgenie://example.test/" + uuid, "pagerduty:///" + strings.Repeat("a", 32), "pushbullet://" + strings.Repeat("a", 34), "pushover://:token@user",
			"rocketchat://example.test/a/b", "slack://hook:T0000AAAA-B0000AAAA-" + strings.Repeat("a", 24) + "@webhook", "telegram://12345:token@telegram?chats=1",
			"teams://" + uuid + "@" + uuid + "/" + strings.Repeat("3", 32) + "/" + uuid + "/V2a?host=example.webhook.office.com",
			"zulip://bot%40example.test:key@example.test?stream=a",
		} {
			err := sendShoutrrr(t.Context(), address, &event{Type: keelsonv1.EventFailed}, make(chan struct{}, 1))
			if err == nil || strings.Contains(err.Error(), "cannot use") {
				t.Errorf("%s: got %v, want a failure to send", address, err)
			}
		}
	})
}
