package source

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/keelson-dev/keelson/internal/fault"
)

// IsPermanent reports that retrying will not help until the request changes:
// a bad archive, a limit, a malformed reference or an invalid range.
func IsPermanent(err error) bool { return is(err, permanent) }

// IsRefused reports that the server answered but did not give what was asked:
// not found, no matching version, access denied, or an untrusted certificate,
// host key or signature. A change on the server can mend it.
func IsRefused(err error) bool { return is(err, refused) }

// IsDenied reports that the server did not take the credentials.
func IsDenied(err error) bool { return is(err, denied) }

// IsUnreachable reports that the server gave no answer, or only that it is overloaded.
func IsUnreachable(err error) bool { return is(err, unreachable) }

// IsUnverified reports that a signature was required and did not check out.
func IsUnverified(err error) bool { return is(err, unverified) }

type trait uint8

const (
	permanent trait = 1 << iota
	refused
	unverified
	untrusted   // one side does not trust the other's certificate or host key, or the proxy wants a login
	denied      // the server does not take the credentials
	missing     // the server has no such thing
	unreachable // no answer came, so a cached one may stand in
	fleeting    // worth trying again at once
)

// A failure is an error whose text is safe to show.
type failure struct {
	traits     trait
	text       string
	status     int // of the HTTP response, if the server was overloaded
	retryAfter time.Duration
	cause      error
}

func (f *failure) Error() string { return f.text }
func (f *failure) Unwrap() error { return f.cause }

// RootCause implements fault.Caused.
func (f *failure) RootCause() fault.Cause {
	switch {
	case f.traits&(denied|untrusted) != 0:
		return fault.Cause{Type: fault.SourceRefused}
	case f.traits&unreachable != 0:
		return fault.Cause{Type: fault.SourceUnreachable}
	}
	return fault.CauseOf(f.cause)
}

func fail(traits trait, format string, args ...any) *failure {
	err := fmt.Errorf(format, args...)
	return &failure{traits: traits, text: scrub(err.Error()), cause: errors.Unwrap(err)}
}

func is(err error, t trait) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && f.traits&t != 0
}

var (
	urlUserinfo = regexp.MustCompile(`://[^\s"/]*@`)
	urlQuery    = regexp.MustCompile(`(://[^\s"?]*)\?[^\s"]*`)
)

// scrub removes credentials from the URLs that libraries put in their errors.
func scrub(text string) string {
	return urlQuery.ReplaceAllString(urlUserinfo.ReplaceAllString(text, "://"), "$1")
}

// display spells a URL without the parts that may hold credentials.
func display(u *url.URL) string {
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
}

func tooLarge(what string, limit int64) error {
	return fail(permanent, "%s is larger than the limit of %d MiB", what, limit>>20)
}

// interrupted explains why ctx ended.
func interrupted(ctx context.Context) error {
	cause := context.Cause(ctx)
	switch {
	case is(cause, unreachable):
		return cause
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fail(unreachable, "no answer in time (%w); check the server, the proxy and the timeout", ctx.Err())
	}
	return ctx.Err()
}

var errNoTLS error = &failure{traits: refused, text: "the server does not speak TLS; use http://, or plain HTTP for a registry"}

// networkFailure explains an error met while connecting, sending or receiving.
func networkFailure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return interrupted(ctx)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fail(refused|untrusted, "%w; check the host name, and supply the server's CA if it is a private one", err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return errNoTLS
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		switch op.Op {
		case "remote error":
			return fail(refused|untrusted, "%w; check the client certificate", err)
		case "dial", "proxyconnect", "socks connect":
			return fail(unreachable, "%w; check the address, the network and the proxy", err)
		}
	}
	return fail(unreachable|fleeting, "the connection broke: %w; check the server and the proxy", err)
}

// statusFailure explains an HTTP status. It leaves the body out, since servers echo requests.
func statusFailure(code int, header http.Header) error {
	status := fmt.Sprintf("the server answered %d %s", code, http.StatusText(code))
	switch {
	case code == http.StatusUnauthorized, code == http.StatusForbidden:
		return fail(refused|denied, "%s; check the credentials and what they may read", status)
	case code == http.StatusProxyAuthRequired:
		return fail(refused|untrusted, "%s; check the proxy's credentials", status)
	case code == http.StatusNotFound, code == http.StatusGone:
		return fail(refused|missing, "%s; check the address and the version", status)
	case isOverloaded(code):
		f := fail(unreachable|fleeting, "%s; try again later", status)
		f.status, f.retryAfter = code, retryAfter(header.Get("Retry-After"))
		return f
	}
	return fail(0, "%s; check the address", status)
}

func isOverloaded(code int) bool {
	return code == http.StatusTooManyRequests || code == http.StatusRequestTimeout || code >= http.StatusInternalServerError
}

func retryAfter(value string) time.Duration {
	if seconds, err := strconv.ParseInt(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return time.Until(at)
	}
	return 0
}

// withoutURL strips the wrapper in which net/http and net/url repeat the whole URL.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
