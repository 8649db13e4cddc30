// Package format reads what Keelson has stored, and refuses what it cannot understand. The engine
// stalls an add-on on such a refusal, so that nothing is overwritten, pruned or let go.
package format

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/keelson-dev/keelson/internal/fault"
)

// Record describes one stored JSON object, whose version is in the field "format" or else "version".
type Record struct {
	// Name says where it is stored, such as "annotation keelson.dev/inventory".
	Name string
	// Version is the latest that this Keelson reads. Versions start at 1.
	Version int
	// Repair tells a user what to do with a damaged one, such as "remove it".
	Repair string
}

// Decode reads the version before the rest, since a later one may have any shape.
func (r Record) Decode(data []byte, into any) error {
	var header struct {
		Format  json.RawMessage `json:"format"`
		Version json.RawMessage `json:"version"`
	}
	if json.Unmarshal(data, &header) != nil {
		return r.Damaged()
	}
	if header.Format == nil {
		header.Format = header.Version
	}
	if err := r.CheckVersion(string(header.Format)); err != nil {
		return err
	}
	if json.Unmarshal(data, into) != nil {
		return r.Damaged()
	}
	return nil
}

// CheckVersion refuses a version, given in decimal, that this Keelson does not read.
func (r Record) CheckVersion(text string) error {
	var version int
	switch err := json.Unmarshal([]byte(text), &version); {
	case err != nil || version < 1:
		return r.Damaged()
	case version > r.Version:
		return later("%s has format %d, which a later Keelson wrote and this one cannot read; upgrade Keelson", r.Name, version)
	}
	return nil
}

// Damaged is the error for a record that cannot be read. It quotes nothing, as a record may hold secrets.
func (r Record) Damaged() error {
	text := fmt.Sprintf("%s is damaged, or a later Keelson wrote it; use the Keelson that wrote it, or %s", r.Name, r.Repair)
	return fault.Stall(&unreadableError{text: text})
}

func later(format string, args ...any) error {
	return fault.Stall(&unreadableError{text: fmt.Sprintf(format, args...), later: true})
}

type unreadableError struct {
	text  string
	later bool
}

func (e *unreadableError) Error() string { return e.text }

// IsUnreadable reports whether err is about a record that is damaged or of a later format.
func IsUnreadable(err error) bool {
	_, ok := errors.AsType[*unreadableError](err)
	return ok
}

// IsLater reports whether err is about a record that is certainly a later Keelson's.
func IsLater(err error) bool {
	unreadable, ok := errors.AsType[*unreadableError](err)
	return ok && unreadable.later
}
