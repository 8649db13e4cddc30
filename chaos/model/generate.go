package model

import (
	"math/rand/v2"
	"slices"
	"strconv"
)

// Generate returns the history of a seed.
//
// Faults need several things to meet, so histories are small and dense. Each uses only some kinds
// of owner, and most commits move objects, since that is where two owners must agree.
func Generate(seed uint64) History {
	g := &generator{random: rand.New(rand.NewPCG(seed, seed)), counts: map[string]int{}, state: State{}, last: State{}}
	h := History{Mode: pick(g, Apply, Apply, ApplyGit, Operator, OperatorGit, Follow, Follow, Follow, Follow, Follow)}
	for range pick(g, 1, 1, 2, 2, 3) {
		g.kinds = append(g.kinds, pick(g, HelmChart, HelmRelease, Kustomization, Kustomization, AddonsLayer))
	}
	g.install()
	h.Steps = append(h.Steps, g.commit(g.chance(10)))
	// A commit that is only pushed starts no process, so such histories can be longer at the same cost.
	length := 3 + g.random.IntN(2)
	if h.Mode == Follow {
		length += 4
	}
	for len(h.Steps) < length {
		disturbed := len(h.Steps) > 1 && (h.Steps[len(h.Steps)-1].Cut != (Cut{}) || !g.state.Sound())
		cuts := 75
		if disturbed {
			g.react()
			cuts = 15
		} else {
			g.change()
		}
		h.Steps = append(h.Steps, g.commit(len(h.Steps) < length-1 && g.chance(cuts)))
	}
	return h.normalized()
}

type generator struct {
	random *rand.Rand
	// kinds are those of this history's add-ons.
	kinds  []string
	counts map[string]int
	// state is the commit in the making, with its edits. last and earlier are the two before it.
	state, last, earlier State
	edits                []Edit
}

// pick returns one of the choices, or the zero value if there is none.
func pick[T any](g *generator, choices ...T) (choice T) {
	if len(choices) > 0 {
		choice = choices[g.random.IntN(len(choices))]
	}
	return choice
}

func (g *generator) chance(percent int) bool { return g.random.IntN(100) < percent }

func (g *generator) edit(verb Verb, name, operand string) {
	edit := Edit{verb, name, operand}
	g.edits, g.state = append(g.edits, edit), edit.apply(g.state, g.earlier)
}

func (g *generator) commit(cut bool) Step {
	step := Step{Edits: g.edits}
	if cut {
		step.Cut = Cut{Kill: g.chance(25), After: g.chance(50), Write: 1 + g.random.IntN(15)}
		if g.chance(70) {
			step.Cut.ConfigMapsOnly, step.Cut.Write = true, pick(g, 1, 1, 1, 1, 2, 3)
		}
	}
	g.edits, g.earlier, g.last = nil, g.last, g.state
	return step
}

func (g *generator) newName(kind string) string {
	g.counts[kind]++
	return prefixes[kind] + strconv.Itoa(g.counts[kind])
}

func (g *generator) configMap() string {
	return pick(g, g.state.Names(func(name string) bool { return KindOf(name) == ConfigMap })...)
}

func (g *generator) addon() string { return pick(g, g.state.Addons()...) }

// ownerFor picks an owner that could take an item of the kind, other than one.
func (g *generator) ownerFor(kind, other string) string {
	owners := slices.DeleteFunc(g.state.Addons(), func(name string) bool { return name == other || (kind != ConfigMap && IsRelease(name)) })
	if len(owners) == 0 || (other != Top && g.chance(15)) {
		return Top
	}
	return pick(g, owners...)
}

func (g *generator) install() {
	for range pick(g, 2, 2, 3) {
		g.addAddon()
	}
	// Layers are mostly made of releases.
	if layer := g.addon(); KindOf(layer) == AddonsLayer && g.chance(70) {
		release := g.newName(HelmRelease)
		g.edit(Add, release, layer)
		g.edit(Add, g.newName(ConfigMap), release)
	}
	for range 1 + g.random.IntN(2) {
		owner := g.ownerFor(ConfigMap, "")
		for range pick(g, 1, 2, 3, 3) {
			g.edit(Add, g.newName(ConfigMap), owner)
		}
	}
	if g.chance(5) {
		g.fail(g.addon())
	}
}

// addAddon adds one with some options and, mostly, a dependency to or from another.
func (g *generator) addAddon() string {
	kind, other, owner := pick(g, g.kinds...), g.addon(), Top
	if g.chance(20) {
		owner = g.ownerFor(kind, "")
	}
	name := g.newName(kind)
	g.edit(Add, name, owner)
	for _, option := range optionsOf[kind] {
		if !slices.Contains(failures, option) && g.chance(20) {
			g.edit(Set, name, string(option))
		}
	}
	if g.chance(70) {
		g.depend(name, other)
	}
	return name
}

// depend puts a dependency between two add-ons, in either direction.
func (g *generator) depend(a, b string) {
	if g.chance(50) {
		a, b = b, a
	}
	if g.state[b].DependsOn == a {
		g.edit(Depend, b, "")
	}
	g.edit(Depend, a, b)
}

// react makes the commit after a cut or a failure, which is mostly a revert.
func (g *generator) react() {
	if g.chance(75) {
		g.edit(Revert, "", "")
	}
	if !g.state.Sound() && g.chance(80) {
		g.edit(Repair, "", "")
	}
	if g.state.equal(g.last) || g.chance(15) {
		g.change()
	}
}

// change tries again if its edits did not fit, but not for ever: an empty commit is a valid one.
func (g *generator) change() {
	before := g.state
	for tries := 0; tries < 5 && g.state.equal(before); tries++ {
		pick(g, g.move, g.move, g.move, g.move, g.move, g.changeConfigMap, g.changeAddon)()
	}
	if g.chance(30) {
		pick(g, g.changeConfigMap, g.changeAddon, g.changeAddon)()
	}
}

// move moves one item, or all of its kind that its owner has. Sometimes the old owner goes, or one of the two fails.
func (g *generator) move() {
	first := g.configMap()
	if nested := g.state.Names(func(name string) bool { return IsRelease(name) && g.state[name].Owner != Top }); len(nested) > 0 && g.chance(40) {
		first = pick(g, nested...)
	}
	from := g.state[first].Owner
	to := g.ownerFor(KindOf(first), from)
	if g.chance(10) {
		to = g.addAddon()
	} else if g.chance(50) {
		g.depend(from, to)
	}
	all := g.chance(75)
	for _, name := range g.state.Members(from) {
		if name == first || (all && KindOf(name) == KindOf(first)) {
			g.edit(Move, name, to)
		}
	}
	if g.chance(25) {
		g.edit(Change, first, "")
	}
	if g.chance(12) {
		g.edit(Remove, from, "")
	}
	if g.chance(25) {
		g.fail(pick(g, to, to, from))
	}
}

func (g *generator) changeConfigMap() {
	switch name := g.configMap(); pick(g, Add, Change, Change, Remove, Rename, Set) {
	case Add:
		g.edit(Add, g.newName(ConfigMap), g.ownerFor(ConfigMap, ""))
	case Change:
		g.edit(Change, name, "")
	case Remove:
		g.edit(Remove, name, "")
	case Rename:
		g.edit(Rename, name, g.newName(ConfigMap))
	default:
		g.edit(Set, name, string(Refused))
	}
}

func (g *generator) changeAddon() {
	name := g.addon()
	verb := pick(g, Add, Remove, Rename, Rename, Move, Move, Depend, Set, Set)
	switch option := pick(g, optionsOf[KindOf(name)]...); {
	case verb == Add || name == "":
		g.edit(Add, g.newName(ConfigMap), g.addAddon())
	case verb == Remove:
		g.edit(Remove, name, "")
	case verb == Rename:
		g.edit(Rename, name, g.newName(KindOf(name)))
	case verb == Move:
		g.edit(Move, name, g.ownerFor(KindOf(name), g.state[name].Owner))
	case verb == Depend:
		g.depend(name, g.addon())
	case g.state[name].Has(option):
		g.edit(Unset, name, string(option))
	default:
		g.edit(Set, name, string(option))
	}
}

// fail gives an owner a hook that fails, or a new ConfigMap that the server refuses.
func (g *generator) fail(owner string) {
	if IsRelease(owner) && g.chance(50) {
		g.edit(Set, owner, string(pick(g, PreHookFails, PostHookFails)))
		return
	}
	name := g.newName(ConfigMap)
	g.edit(Add, name, owner)
	g.edit(Set, name, string(Refused))
}
