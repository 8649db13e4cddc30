package cloudtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/keelson-dev/keelson/internal/must"
)

// listen starts a proxy whose every tunnel ends at one TLS server, which has a certificate for any name.
func (c *Clouds) listen(t *testing.T) {
	key := must.Get(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	authority := must.Get(cert.NewSelfSignedCACert(cert.Config{CommonName: "stand-in clouds", NotBefore: time.Now().Add(-time.Hour)}, key))
	c.CA = pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: authority.Raw})

	server := httptest.NewUnstartedServer(http.HandlerFunc(c.route))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		leaf := &x509.Certificate{DNSNames: []string{hello.ServerName}, NotBefore: authority.NotBefore, NotAfter: authority.NotAfter}
		signed, err := x509.CreateCertificate(rand.Reader, leaf, authority, key.Public(), key)
		return &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key}, err
	}}
	server.StartTLS()

	proxy := &httptest.Server{Listener: must.Get(net.Listen("tcp", proxyAddress)), Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			tunnel(w, server.Listener.Addr().String())
		} else {
			c.route(w, r)
		}
	})}}
	proxy.Start()
	t.Cleanup(func() {
		proxy.Close()
		_ = server.Config.Close() // Unlike server.Close, it does not wait for watches.
	})
}

func tunnel(w http.ResponseWriter, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer client.Close()
		_, _ = io.Copy(client, server)
	}()
	_, _ = io.Copy(server, buffered)
}
