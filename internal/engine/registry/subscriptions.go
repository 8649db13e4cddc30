package registry

import "github.com/keelson-dev/keelson/internal/object"

// topic is something that an add-on can wait for.
type topic struct {
	kind  topicKind
	site  string
	ref   object.Ref
	marks marks
}

type topicKind int

const (
	statusTopic topicKind = iota
	declarationTopic
	inputTopic
	claimsTopic
	claimantTopic
	marksTopic
	graphTopic
	settledTopic
)

// onStatus is a change of an object's status.
func onStatus(ref object.Ref) topic { return topic{kind: statusTopic, ref: ref} }

// onDeclaration is an add-on's answer to new inputs, or a change of what it has yet to write.
func onDeclaration(ref object.Ref) topic { return topic{kind: declarationTopic, ref: ref} }

// onInput is a change of a planned manifest or an artifact. Its subscribers are built again.
func onInput(ref object.Ref) topic { return topic{kind: inputTopic, ref: ref} }

// onClaims is a change of what an add-on wants. Its subscribers are built again, and are not ready meanwhile.
func onClaims(ref object.Ref) topic { return topic{kind: claimsTopic, ref: ref} }

// onClaimant is the declaration by which an add-on comes to want an object.
func onClaimant(at place) topic { return topic{kind: claimantTopic, site: at.site, ref: at.ref} }

// onMarks is the declaration by which an add-on becomes known as the owner with those marks.
func onMarks(m marks) topic { return topic{kind: marksTopic, marks: m} }

var (
	// onGraph is any change of a node, a claim, an inventory or a setting.
	onGraph = topic{kind: graphTopic}
	// onSettled is the moment at which no add-on is undeclared.
	onSettled = topic{kind: settledTopic}
)

// subscriptions fire once. A reconcile that still waits has subscribed again by reading.
type subscriptions struct {
	subscribers map[topic]map[object.Ref]bool
	topics      map[object.Ref]map[topic]bool
}

func newSubscriptions() subscriptions {
	return subscriptions{subscribers: map[topic]map[object.Ref]bool{}, topics: map[object.Ref]map[topic]bool{}}
}

func put[K, V comparable](sets map[K]map[V]bool, key K, value V) {
	if sets[key] == nil {
		sets[key] = map[V]bool{}
	}
	sets[key][value] = true
}

func drop[K, V comparable](sets map[K]map[V]bool, key K, value V) {
	delete(sets[key], value)
	if len(sets[key]) == 0 {
		delete(sets, key)
	}
}

func (s subscriptions) subscribe(subscriber object.Ref, topics ...topic) {
	for _, t := range topics {
		put(s.subscribers, t, subscriber)
		put(s.topics, subscriber, t)
	}
}

func (s subscriptions) unsubscribe(subscriber object.Ref) {
	for t := range s.topics[subscriber] {
		drop(s.subscribers, t, subscriber)
	}
	delete(s.topics, subscriber)
}

func (r *Registry) notify(topics ...topic) {
	for _, t := range topics {
		subscribers := r.subscribers[t]
		delete(r.subscribers, t)
		for subscriber := range subscribers {
			drop(r.topics, subscriber, t)
			if t.kind == inputTopic || t.kind == claimsTopic {
				r.invalidate(subscriber)
			} else {
				r.options.Scheduler.Wake(subscriber)
			}
		}
	}
}
