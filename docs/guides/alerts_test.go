package guides

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/keelson-dev/keelson/internal/must"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

func TestAlerts(t *testing.T) {
	g := newGuide(t, "alerts")
	g.ServeWebChart()
	var first atomic.Pointer[[]byte]
	g.Handle("hooks.example.com", http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); err == nil {
			first.CompareAndSwap(nil, &body)
		}
	}))
	g.Operator()
	g.Before(`"event": "Failed"`, func() {
		sandboxtest.Eventually(t, func() error {
			if first.Load() == nil {
				return errors.New("the webhook has received nothing")
			}
			return nil
		})
		var indented bytes.Buffer
		must.Succeed(t, json.Indent(&indented, *first.Load(), "", "  "))
		g.Write("received.json", indented.String())
	})
	g.Instead("keelson install", func() {
		objects := g.Sh(strings.TrimSpace(g.blockWith("keelson install").text) + " --dry-run")
		for _, kind := range []string{"PodMonitor", "PrometheusRule"} {
			if err := matchOutput("kind: "+kind+"\nrelease: prometheus", objects); err != nil {
				t.Errorf("%v, in:\n%s", err, objects)
			}
		}
	})
	g.Follow()
}
