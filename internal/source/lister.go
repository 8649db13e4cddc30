package source

import (
	"cmp"
	"context"
	"errors"
	"time"
)

const (
	// keepListings outlasts any command.
	keepListings     = 24 * time.Hour
	annotationListed = "listed"
)

var errNotListed = errors.New("its versions are not in the cache; run the command once without --offline")

// A Lister lists versions for one command. It asks for each index or list of tags once, whatever the
// answer, and gives the last cached one beside the error of a server that is unreachable.
type Lister struct {
	fetcher  *Fetcher
	offline  bool
	listings shared[versionList]
}

// NewLister returns a Lister. One that is offline only reads the cache.
func NewLister(fetcher *Fetcher, offline bool) *Lister {
	return &Lister{fetcher: fetcher, offline: offline, listings: shared[versionList]{keep: keepListings}}
}

// A versionList is an index or a list of tags.
type versionList struct {
	index  *index
	tags   []string
	listed time.Time
	cached bool
	// access is the one that the server took.
	access Access
	err    error
}

// A listingRequest says how to get a listing.
type listingRequest struct {
	// login is the address for which helm or docker may have a login. Git has none.
	login    string
	access   Access
	key      func(Access) string
	download func(context.Context, Access) ([]byte, error)
	parse    func([]byte) (versionList, error)
}

func (l *Lister) list(ctx context.Context, r listingRequest) versionList {
	// The job returns its error inside the listing, since a failed job would be run again for the next caller.
	found, err := l.listings.do(ctx, r.key(r.access), func(ctx context.Context) (versionList, error) {
		if l.offline {
			if found := l.recall(r); found.cached {
				return found, nil
			}
			return versionList{err: errNotListed}, nil
		}
		found, err := l.ask(ctx, r)
		if is(err, unreachable) {
			found = l.recall(r)
		}
		found.err = err
		return found, nil
	})
	found.err = cmp.Or(err, found.err)
	return found
}

func (l *Lister) ask(ctx context.Context, r listingRequest) (versionList, error) {
	fetch := func(access Access) (versionList, error) {
		data, err := r.download(ctx, access)
		if err != nil {
			return versionList{}, err
		}
		found, err := r.parse(data)
		if err != nil {
			return versionList{}, err
		}
		found.listed, found.access = time.Now().Truncate(time.Second), access
		listed := map[string]string{annotationListed: found.listed.Format(time.RFC3339)}
		l.fetcher.cache.putRecord(r.key(access), record{Digest: l.fetcher.cache.putBlob(data), Annotations: listed})
		return found, nil
	}
	if r.login == "" {
		return fetch(r.access)
	}
	return loginRequest[versionList]{address: r.login, access: r.access, key: r.key, fetch: fetch}.run(ctx, l.fetcher)
}

// recall returns the listing that was last given for a request, or the zero one.
func (l *Lister) recall(r listingRequest) (last versionList) {
	for _, access := range l.fetcher.cachedAccesses(r.access) {
		stored, _ := l.fetcher.cache.record(r.key(access))
		listed, err := time.Parse(time.RFC3339, stored.Annotations[annotationListed])
		if err != nil || listed.Before(last.listed) {
			continue
		}
		data, _ := l.fetcher.cache.blob(stored.Digest)
		if found, err := r.parse(data); err == nil && digestOf(data) == stored.Digest {
			last = found
			last.listed, last.cached, last.access = listed, true, access
		}
	}
	return last
}
