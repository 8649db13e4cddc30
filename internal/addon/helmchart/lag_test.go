package helmchart_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/keelson-dev/keelson/internal/sandbox/detour"
	"github.com/keelson-dev/keelson/internal/sandbox/sandboxtest"
)

// heldWriter delays a response while its mutex is locked.
type heldWriter struct {
	http.ResponseWriter
	held *sync.RWMutex
}

func (w heldWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w heldWriter) Write(data []byte) (int, error) {
	w.held.RLock()
	defer w.held.RUnlock()
	return w.ResponseWriter.Write(data)
}

func TestAConfigWrittenBeforeItsChartCountsThoughItsWatchLags(t *testing.T) {
	t.Parallel()
	cluster := sandboxtest.New(t, sandboxtest.WithNodes(0))
	s, kubeconfig := newSite(t, cluster), filepath.Join(t.TempDir(), "lagging")
	proxy, err := detour.Start(cluster.Config, kubeconfig)
	s.check(err)
	t.Cleanup(proxy.Close)

	// The watch is held until the operator asks the server for the config, or writes a release without it.
	var held sync.RWMutex
	var holding atomic.Bool
	release := func() {
		if holding.Swap(false) {
			held.Unlock()
		}
	}
	defer release()
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if detour.IsWatch(r) && strings.HasSuffix(r.URL.Path, "/helmchartconfigs") {
			w = heldWriter{w, &held}
		}
		forward.ServeHTTP(w, r)
		if strings.HasSuffix(r.URL.Path, "/helmchartconfigs/app") || (r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, s.Namespace+"/secrets")) {
			release()
		}
	})
	startOperator(t, cluster, nil, "--kubeconfig", kubeconfig)

	for i, step := range []struct {
		change func()
		want   string
	}{
		{func() { s.Create(config("values: {a: made}")) }, `{"a":"made","step":0}`},
		{func() { s.Create(config("values: {a: changed}")) }, `{"a":"changed","step":1}`},
		{func() { s.Object("helm.cattle.io/v1", "HelmChartConfig", "app").Delete() }, `{"step":2}`},
	} {
		held.Lock()
		holding.Store(true)
		step.change()
		s.put(s.inline(showValues), fmt.Sprintf("set: {step: %d}", i))
		s.shown.Await(shownValues, step.want)
		s.chart.Await(readyMessage, fmt.Sprintf("revision %d of demo 1.0.0", i+1))
	}
	s.ExpectHistory("app", "1 superseded, 2 superseded, 3 deployed")
}
