package operator

import (
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/keelson-dev/keelson/internal/engine"
)

// probes is what the kubelet asks about. Neither depends on the health of an add-on.
type probes struct {
	// ready is set once the operator has stood by or served. A standby counts, or no rollout could end.
	ready atomic.Bool
	// engine is set while one runs.
	engine atomic.Pointer[engine.Engine]
}

// serveHealth does not answer while the engine is deadlocked. It asks nothing of the API server,
// since a restart would not mend that.
func (p *probes) serveHealth(w http.ResponseWriter, _ *http.Request) {
	if e := p.engine.Load(); e != nil {
		e.Snapshot()
	}
	fmt.Fprintln(w, "ok")
}

func (p *probes) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	switch {
	case !p.ready.Load():
		http.Error(w, "starting", http.StatusServiceUnavailable)
	case p.engine.Load() != nil:
		fmt.Fprintln(w, "leading")
	default:
		fmt.Fprintln(w, "standing by")
	}
}

// listen serves the probes and the metrics until stop is called.
func (o *Operator) listen() (stop func(), err error) {
	if o.Address == "" {
		return func() {}, nil
	}
	listener, err := net.Listen("tcp", o.Address)
	if err != nil {
		return nil, fmt.Errorf("serve probes and metrics: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", o.probes.serveHealth)
	mux.HandleFunc("GET /readyz", o.probes.serveReadiness)
	mux.Handle("GET /metrics", o.metrics.Handler())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
	go server.Serve(listener) //nolint:errcheck // If it ends early, the liveness probe fails.
	o.Log.Info("listening", "address", listener.Addr().String())
	return func() { server.Close() }, nil
}
