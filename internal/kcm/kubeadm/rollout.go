package kubeadm

import (
	"cmp"
	"slices"
)

// goalOf returns the revision that a node should run, or nil if it is to be left alone.
func (p *planner) goalOf(node *Node) *Revision {
	for _, r := range []*Revision{p.Latest(), p.revision(node.CurrentRevision)} {
		if r != nil && r.Failure == "" {
			return r
		}
	}
	return nil
}

func (n *Node) host() string { return cmp.Or(n.Host, n.NodeName) }

// runs reports whether the node is known to have the revision's settings, under whatever number.
func (n *Node) runs(r *Revision) bool {
	return n.Runs == r.Settings.Digest() && (!n.Rewritten || n.Runs == "")
}

// inOrder returns the reachable nodes that need something: broken ones first, then those that an
// unfinished rollout left with unproven settings, and the leader last.
func (p *planner) inOrder(needs func(*Node) bool) []*Node {
	var nodes []*Node
	for i := range p.Nodes {
		if node := &p.Nodes[i]; !needs(node) {
			continue
		} else if p.facts.reachable(node.NodeName) {
			nodes = append(nodes, node)
		} else {
			p.wait("waits for Node %s, which cannot be reached", node.NodeName)
		}
	}
	rank := func(node *Node) int {
		switch current := p.revision(node.CurrentRevision); {
		case p.facts.broken(node.NodeName) || (current != nil && current.Failure != ""):
			return 0
		case current != nil && !current.Led && !node.Rewritten:
			return 1
		case HeldBy(p.facts.Leader, node.host()):
			return 3
		}
		return 2
	}
	slices.SortStableFunc(nodes, func(a, b *Node) int { return rank(a) - rank(b) })
	return nodes
}

// nextInstall picks the next node of a rollout. No health check tests a standby, so the last good
// node is not touched until an updated one has led and worked.
func (p *planner) nextInstall() {
	due := p.inOrder(func(node *Node) bool {
		goal := p.goalOf(node)
		return goal != nil && (node.CurrentRevision != goal.Number || node.Rewritten)
	})
	if len(due) == 0 {
		return
	}
	node, goal := due[0], p.goalOf(due[0])
	order := Order{Task: Install, Revision: goal.Number, Settings: goal.Settings}
	if goal.Settings.Signer && node.Signs == "" {
		p.wait("waits for %s to be given the CSR signer", node.NodeName)
		return
	}
	if node.runs(goal) && goal.Led {
		p.start(node, order) // Only the number changes, and nothing restarts.
		return
	}

	updated, spare := p.peers(node, goal)
	if ailing := slices.IndexFunc(updated, func(n *Node) bool { return p.facts.broken(n.NodeName) }); ailing >= 0 && !p.facts.broken(node.NodeName) &&
		goal.Settings.Digest() != p.Good.Settings.Digest() {
		p.wait("leaves %s as it is until the controller manager on %s, which has revision %d, is ready", node.NodeName, updated[ailing].NodeName, goal.Number)
		return
	}
	if spare == 0 && !goal.Led && len(updated) > 0 && !node.runs(goal) && !p.facts.broken(node.NodeName) {
		// The node that would have given the proof has dropped out, so one that is done gives it.
		node, spare = updated[0], 1
	}
	if order.Prove = spare == 0 || (spare == 1 && !goal.Led); order.Prove && !goal.Led {
		order.Leaders = []string{node.host()}
		for _, peer := range updated {
			if peer != node {
				order.Leaders = append(order.Leaders, peer.host())
			}
		}
	}
	p.start(node, order)
}

// peers returns the other reachable nodes that run a revision, and counts the healthy ones that do not.
func (p *planner) peers(node *Node, r *Revision) (updated []*Node, spare int) {
	for i := range p.Nodes {
		switch peer := &p.Nodes[i]; {
		case peer == node || !p.facts.reachable(peer.NodeName):
		case peer.runs(r):
			updated = append(updated, peer)
		case !p.facts.broken(peer.NodeName):
			spare++
		}
	}
	return updated, spare
}
