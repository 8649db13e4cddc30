package chaos

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// Helm only logs the failure of most writes to a release's records.
func TestARefusedWriteOfAReleaseRecordIsNotLost(t *testing.T) {
	for name, test := range map[string]struct {
		status common.Status
		// lasting refuses the write until the revision is unlocked, and not only once.
		lasting bool
		want    string
	}{
		"the end of an install, once":          {common.StatusDeployed, false, "1 superseded, 2 deployed"},
		"the end of an install, for a while":   {common.StatusDeployed, true, "1 failed, 2 superseded, 3 deployed"},
		"the replaced revision's, once":        {common.StatusSuperseded, false, "1 superseded, 2 deployed"},
		"the replaced revision's, for a while": {common.StatusSuperseded, true, "1 superseded, 2 failed, 3 deployed"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, sandboxtest.Shared(t))
			var mu sync.Mutex
			var refused, over bool
			w.intercept(func(response http.ResponseWriter, r *http.Request, forward http.Handler) {
				if r.Method != http.MethodPut || !strings.Contains(r.URL.Path, "/secrets/sh.helm.release.") {
					forward.ServeHTTP(response, r)
					return
				}
				body, _ := io.ReadAll(r.Body) // The server refuses a body that is cut short.
				r.Body = io.NopCloser(bytes.NewReader(body))
				mu.Lock()
				defer mu.Unlock()
				over = over || bytes.Contains(body, []byte(common.StatusFailed))
				if over || !bytes.Contains(body, []byte(test.status)) {
					forward.ServeHTTP(response, r)
					return
				}
				refused, over = true, !test.lasting
				faults["500"](response, r, forward)
			})
			w.Write("all.yaml", helmChart("app", ""))
			for _, value := range []string{"one", "two"} {
				w.ChartOf("app", configMap("app", value))
				w.Apply()
			}
			w.ExpectHistory("app", test.want)
			mu.Lock()
			defer mu.Unlock()
			if !refused {
				t.Error("no write was refused")
			}
		})
	}
}
