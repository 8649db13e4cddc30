// Package fault lets an error say whether retrying helps, and keeps secrets out of its text.
//
// An unmarked error is taken as passing, and is retried with back-off.
package fault

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The marks are pointers, so that errors.Is can compare them whatever they wrap.

type waitError struct{ error }

func (e *waitError) Unwrap() error { return e.error }

// Waitf reports an ordinary wait for something that is watched. Its text completes the sentence
// that begins with the add-on's name, such as "waits for Secret web/tls".
func Waitf(format string, args ...any) error { return &waitError{fmt.Errorf(format, args...)} }

// IsWait reports whether err is a wait and not a failure.
func IsWait(err error) bool {
	_, ok := errors.AsType[*waitError](err)
	return ok
}

type stallError struct{ error }

func (e *stallError) Unwrap() error { return e.error }

// Stall marks an error that will last until a person changes something.
func Stall(err error) error {
	if err == nil {
		return nil
	}
	return &stallError{err}
}

// Stallf is Stall of a formatted error.
func Stallf(format string, args ...any) error { return Stall(fmt.Errorf(format, args...)) }

// IsStall reports whether err was marked by Stall, or is the API server refusing a request for
// what it holds or for who sent it.
func IsStall(err error) bool {
	if _, ok := errors.AsType[*stallError](err); ok {
		return true
	}
	if _, unreachable := UnreachableWebhook(err); unreachable || err == nil {
		return false
	}
	// Server-side apply answers a wrong type or an unknown field with a plain status 500.
	malformed := strings.Contains(err.Error(), "failed to create typed patch object")
	denied := apierrors.IsForbidden(err) && !apierrors.HasStatusCause(err, "NamespaceTerminating") &&
		!strings.Contains(err.Error(), "error looking up service account")
	return malformed || denied || IsFieldConflict(err) ||
		apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// IsFieldConflict reports whether server-side apply refused to take fields from another manager.
func IsFieldConflict(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// UnreachableWebhook returns the name of the admission webhook that the API server could not call.
func UnreachableWebhook(err error) (name string, ok bool) {
	if err == nil {
		return "", false
	}
	_, rest, ok := strings.Cut(err.Error(), `failed calling webhook "`)
	name, _, _ = strings.Cut(rest, `"`)
	return name, ok
}

type reasonError struct {
	error
	reason string
}

func (e *reasonError) Unwrap() error { return e.error }

// WithReason attaches the word that an API's conditions use for err.
func WithReason(reason string, err error) error {
	if err == nil {
		return nil
	}
	return &reasonError{err, reason}
}

// Reason returns the word attached by WithReason, or "".
func Reason(err error) string {
	if marked, ok := errors.AsType[*reasonError](err); ok {
		return marked.reason
	}
	return ""
}

type fieldError struct {
	error
	path []string
}

func (e *fieldError) Unwrap() error { return e.error }

// AtField says which field of the add-on's object causes err, so that the line can be named.
func AtField(err error, path ...string) error {
	if err == nil {
		return nil
	}
	return &fieldError{err, path}
}

// Field returns the path attached by AtField, or nil.
func Field(err error) []string {
	if marked, ok := errors.AsType[*fieldError](err); ok {
		return marked.path
	}
	return nil
}

type logError struct {
	error
	log string
}

func (e *logError) Unwrap() error { return e.error }

// WithLog attaches the last lines of a pod's log. They are shown to the person at the terminal and
// are kept out of the error's text, which is stored in the cluster.
func WithLog(err error, log string) error {
	if err == nil || log == "" {
		return err
	}
	return &logError{err, log}
}

// Log returns the lines attached by WithLog, or "".
func Log(err error) string {
	if marked, ok := errors.AsType[*logError](err); ok {
		return marked.log
	}
	return ""
}

// Survive runs work and turns its panic into a stall, so that one add-on cannot end the process.
func Survive(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = Stallf("internal error, please report it: %v", cause)
		}
	}()
	return work()
}
