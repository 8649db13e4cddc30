package cluster

import (
	"net"
	"os"

	"k8s.io/client-go/rest"
)

// nameLocalServer serves a pod that reaches the API server of its own node on loopback. Not every
// server's certificate has that address, but all have the name of the kubernetes Service.
func nameLocalServer(config *rest.Config) {
	host := os.Getenv("KUBERNETES_SERVICE_HOST")
	local := "https://" + net.JoinHostPort(host, os.Getenv("KUBERNETES_SERVICE_PORT"))
	if net.ParseIP(host).IsLoopback() && config.Host == local && config.BearerTokenFile != "" && config.ServerName == "" {
		config.ServerName = "kubernetes.default.svc"
	}
}
