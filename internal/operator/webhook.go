package operator

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/receiver"
)

// receive serves the webhook until ctx ends. It has a port of its own, since that one faces outwards.
func (o *Operator) receive(ctx context.Context, c *cluster.Cluster) error {
	if o.WebhookAddress == "" {
		return nil
	}
	listener, err := net.Listen("tcp", o.WebhookAddress)
	if err != nil {
		return fmt.Errorf("serve the webhook: %w", err)
	}
	server := &http.Server{
		Handler:           receiver.Handler(c.NewView(func() {}), o.Log),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	context.AfterFunc(ctx, func() { server.Close() })
	go func() {
		err := server.Serve(listener)
		if ctx.Err() == nil {
			o.Log.Error("the webhook has stopped", "error", err)
		}
	}()
	o.Log.Info("receiving webhooks", "address", listener.Addr().String())
	return nil
}
