package calico

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

// poolSpec is the spec of Calico's IPPool.
type poolSpec struct {
	CIDR             string                        `json:"cidr"`
	BlockSize        int32                         `json:"blockSize,omitempty"`
	IPIPMode         string                        `json:"ipipMode,omitempty"`
	VXLANMode        string                        `json:"vxlanMode,omitempty"`
	NATOutgoing      bool                          `json:"natOutgoing,omitempty"`
	Disabled         bool                          `json:"disabled,omitempty"`
	DisableBGPExport bool                          `json:"disableBGPExport,omitempty"`
	NodeSelector     string                        `json:"nodeSelector,omitempty"`
	AllowedUses      []operatorv1.IPPoolAllowedUse `json:"allowedUses,omitempty"`
	AssignmentMode   operatorv1.AssignmentMode     `json:"assignmentMode,omitempty"`
}

type tunnelModes struct{ ipip, vxlan string }

var modesOf = map[operatorv1.EncapsulationType]tunnelModes{
	operatorv1.EncapsulationIPIP:             {"Always", "Never"},
	operatorv1.EncapsulationIPIPCrossSubnet:  {"CrossSubnet", "Never"},
	operatorv1.EncapsulationVXLAN:            {"Never", "Always"},
	operatorv1.EncapsulationVXLANCrossSubnet: {"Never", "CrossSubnet"},
}

func (r renderer) pools() []KubeObject {
	return transform(r.ownPools, func(pool operatorv1.IPPool) KubeObject {
		modes := modesOf[pool.Encapsulation]
		return resourceOf[poolSpec]{
			Metadata: metav1.ObjectMeta{Name: pool.Name, Labels: ManagedByLabels()},
			Spec: poolSpec{
				CIDR: pool.CIDR, BlockSize: *pool.BlockSize, IPIPMode: modes.ipip, VXLANMode: modes.vxlan,
				NATOutgoing: pool.NATOutgoing == operatorv1.Enabled, Disabled: *pool.DisableNewAllocations,
				DisableBGPExport: *pool.DisableBGPExport, NodeSelector: pool.NodeSelector,
				AllowedUses: pool.AllowedUses, AssignmentMode: pool.AssignmentMode,
			},
		}.object(poolKind)
	})
}

// A livePool is an IPPool of the cluster, in an Installation's terms.
type livePool struct {
	operatorv1.IPPool
	owned bool
}

func (f *Facts) livePools() []livePool {
	return transform(f.pools.sorted(), func(live *resourceOf[poolSpec]) livePool {
		spec := live.Spec
		pool := operatorv1.IPPool{
			Name: live.Metadata.Name, CIDR: spec.CIDR, NodeSelector: spec.NodeSelector,
			DisableBGPExport: &spec.DisableBGPExport, DisableNewAllocations: &spec.Disabled,
			AllowedUses: spec.AllowedUses, AssignmentMode: spec.AssignmentMode,
		}
		if spec.BlockSize != 0 {
			pool.BlockSize = &spec.BlockSize
		}
		if spec.NATOutgoing {
			pool.NATOutgoing = operatorv1.Enabled
		}
		for encapsulation, modes := range modesOf {
			if modes == (tunnelModes{cmp.Or(spec.IPIPMode, "Never"), cmp.Or(spec.VXLANMode, "Never")}) {
				pool.Encapsulation = encapsulation
			}
		}
		fillImpliedPoolFields(&pool)
		return livePool{pool, live.visibleMetadata().Labels[managedByLabel] == managedBy}
	})
}

// OwnPools names the pools of the cluster that are marked as the Installation's.
func (f *Facts) OwnPools() (kind schema.GroupKind, names []string) {
	for _, live := range f.livePools() {
		if live.owned {
			names = append(names, live.Name)
		}
	}
	return poolKind.GroupKind(), names
}

func (f *Facts) poolAt(prefix netip.Prefix) (livePool, bool) {
	for _, live := range f.livePools() {
		if prefixOf(live.IPPool) == prefix {
			return live, true
		}
	}
	return livePool{}, false
}

// matchLivePools works out which listed pools are Keelson's to write, and which pools there will then be.
func (c *computation) matchLivePools() {
	listed := c.Spec.CalicoNetwork.IPPools
	for i, pool := range listed {
		live, exists := c.facts.poolAt(prefixOf(pool))
		switch {
		case !prefixOf(pool).IsValid():
			continue
		case !exists:
			c.checkNewPool(poolPath(i), pool)
			pool.CIDR = prefixOf(pool).String()
		case live.owned:
			c.forbid(pool.Name != live.Name, poolPath(i).Child("name"), "the pool "+live.CIDR+" exists as "+live.Name+" and cannot be renamed")
			c.forbid(*pool.BlockSize != *live.BlockSize, poolPath(i).Child("blockSize"),
				fmt.Sprintf("the pool %s has blocks of /%d, which cannot change; add a new pool and move pods to it", live.Name, *live.BlockSize))
			pool.CIDR = live.CIDR
		default:
			if fields := differences(pool, live.IPPool); fields != nil {
				c.warn(poolPath(i), "the IPPool %s was not created by Keelson and differs in %s, so it is not changed; make the spec match it, or label it %s=%s",
					live.Name, strings.Join(fields, ", "), managedByLabel, managedBy)
				continue
			}
			pool.CIDR = live.CIDR
		}
		c.ownPools = append(c.ownPools, pool)
	}

	c.activePools = slices.Clone(c.ownPools)
	for _, live := range c.facts.livePools() {
		if !live.owned && !slices.ContainsFunc(c.ownPools, func(p operatorv1.IPPool) bool { return p.Name == live.Name }) {
			c.activePools = append(c.activePools, live.IPPool)
		}
	}
	c.WaitingForPool = (c.calicoCNI() || len(listed) > 0) && !c.assigns(false) && !c.assigns(true)
}

func (c *computation) checkNewPool(path *field.Path, pool operatorv1.IPPool) {
	for _, live := range c.facts.livePools() {
		if live.Name == pool.Name {
			c.refuse(field.Invalid(path.Child("cidr"), pool.CIDR,
				fmt.Sprintf("the IPPool %s has the range %s, which cannot change; give the new range another name", live.Name, live.CIDR)))
		} else if prefixOf(live.IPPool).Overlaps(prefixOf(pool)) {
			c.refuse(field.Invalid(path.Child("cidr"), pool.CIDR, fmt.Sprintf("overlaps the IPPool %s (%s)", live.Name, live.CIDR)))
		}
	}
}

// differences names the fields in which two pools of the same range differ.
func differences(a, b operatorv1.IPPool) []string {
	uses := func(p operatorv1.IPPool) []operatorv1.IPPoolAllowedUse {
		return slices.Sorted(slices.Values(p.AllowedUses))
	}
	differs := map[string]bool{
		"name":                  a.Name != b.Name,
		"encapsulation":         a.Encapsulation != b.Encapsulation,
		"natOutgoing":           a.NATOutgoing != b.NATOutgoing,
		"nodeSelector":          a.NodeSelector != b.NodeSelector,
		"blockSize":             *a.BlockSize != *b.BlockSize,
		"disableBGPExport":      *a.DisableBGPExport != *b.DisableBGPExport,
		"disableNewAllocations": *a.DisableNewAllocations != *b.DisableNewAllocations,
		"allowedUses":           !slices.Equal(uses(a), uses(b)),
		"assignmentMode":        a.AssignmentMode != b.AssignmentMode,
	}
	return trueKeys(differs)
}
