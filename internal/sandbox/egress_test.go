package sandbox

import "testing"

func TestLoopbackAddress(t *testing.T) {
	const refused = ""
	for hostPort, want := range map[string]string{
		"127.0.0.1:8443":            "127.0.0.1:8443",
		"localhost:8443":            "127.0.0.1:8443",
		"[::1]:8443":                "[::1]:8443",
		"10.96.0.10:443":            refused,
		"10.244.0.1:443":            refused,
		"198.18.0.1:10250":          refused,
		"0.0.0.0:443":               refused,
		"hook.default.svc:443":      refused,
		"localhost.example.com:443": refused,
		"127.0.0.1":                 refused,
	} {
		got := refused
		if address, ok := loopbackAddress(hostPort); ok {
			got = address.String()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", hostPort, got, want)
		}
	}
}
