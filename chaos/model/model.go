package model

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A Ref names an object as "Kind/name". All that have a namespace are in Namespace.
type Ref string

// NewRef returns the Ref of an object.
func NewRef(kind, name string) Ref { return Ref(kind + "/" + name) }

// RefOf returns the Ref of an item.
func RefOf(name string) Ref { return NewRef(KindOf(name), name) }

// Kind returns the object's kind.
func (r Ref) Kind() string {
	kind, _, _ := strings.Cut(string(r), "/")
	return kind
}

// An Object is what the model says of one that must exist.
type Object struct {
	// Owner is the item that must have marked it as its own, or Top.
	Owner string
	// Value is that of a ConfigMap.
	Value string
}

// Objects is the model: these must exist, and no others.
func (s State) Objects() map[Ref]Object {
	objects := map[Ref]Object{}
	for name, item := range s {
		object := Object{Owner: item.Owner}
		switch kind := KindOf(name); {
		case kind == ConfigMap:
			object.Value = strconv.Itoa(item.Value)
		case kind == HelmChart && item.Has(ValuesObject):
			objects[NewRef("HelmChartConfig", name)] = object
		case kind == HelmRelease && item.Has(ValuesObject):
			objects[NewRef(ConfigMap, name)] = object
		case item.Has(Generated):
			objects[NewRef("ArtifactGenerator", name)] = object
		}
		objects[RefOf(name)] = object
	}
	return objects
}

// Release returns the name of the Helm release of a HelmChart or a HelmRelease.
func (s State) Release(name string) string {
	if s[name].Has(ReleaseName) {
		return name + "-renamed"
	}
	return name
}

// A Ledger knows which objects must keep their UID: all but those that a commit has dropped since
// the cluster last equalled the model. The zero Ledger is that of an empty cluster.
type Ledger struct {
	wanted, settled map[Ref]Object
	mayGo           map[Ref]bool
	uids            map[Ref]string
}

// Commit notes that a commit is about to reach the cluster.
func (l *Ledger) Commit(s State) {
	wanted := s.Objects()
	if l.mayGo == nil {
		l.mayGo = map[Ref]bool{}
	}
	for ref := range l.wanted {
		if _, stays := wanted[ref]; !stays {
			l.mayGo[ref] = true
		}
	}
	for ref, object := range wanted {
		// A release that fails may take back what it has just made, by a rollback or a reinstall.
		if _, old := l.settled[ref]; !old && IsRelease(object.Owner) && s.Fails(object.Owner) {
			l.mayGo[ref] = true
		}
	}
	l.wanted = wanted
}

// Observe takes the UIDs of all objects, and reports those that were lost since the last call.
func (l *Ledger) Observe(uids map[Ref]string) error {
	var lost []error
	for _, ref := range slices.Sorted(maps.Keys(l.uids)) {
		if _, wanted := l.wanted[ref]; wanted && !l.mayGo[ref] && uids[ref] != l.uids[ref] {
			lost = append(lost, fmt.Errorf("%s was deleted, though every commit had it", ref))
		}
	}
	l.uids = uids
	return errors.Join(lost...)
}

// Settle notes that the cluster, as last observed, equals the last commit.
func (l *Ledger) Settle() { l.settled, l.mayGo = l.wanted, nil }
