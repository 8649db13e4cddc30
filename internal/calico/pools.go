package calico

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	operatorv1 "github.com/keelson-dev/keelson/api/operator/v1"
)

const (
	kubeadmConfigName = "kubeadm-config"
	allNodes          = "all()"
	maxPools          = 25
)

var podSubnetLine = regexp.MustCompile(`(?m)^[ \t]*podSubnet:[ \t]*["']?([^"'\r\n#]*)`)

func poolPath(i int) *field.Path { return specPath("calicoNetwork.ipPools").Index(i) }

// prefixOf returns the pool's network, which is invalid if its CIDR is.
func prefixOf(pool operatorv1.IPPool) netip.Prefix {
	prefix, _ := netip.ParsePrefix(pool.CIDR)
	return prefix.Masked()
}

func isV6(pool operatorv1.IPPool) bool { return prefixOf(pool).Addr().Is6() }

// assigns reports whether an enabled pool of the family will exist.
func (c *Computed) assigns(v6 bool) bool {
	return slices.ContainsFunc(c.activePools, func(p operatorv1.IPPool) bool { return isV6(p) == v6 && !*p.DisableNewAllocations })
}

// choosePools settles the list of pools, and every field of each.
func (c *computation) choosePools() {
	network := c.Spec.CalicoNetwork
	if network.IPPools == nil {
		network.IPPools = c.unlistedPools()
	}
	for i := range network.IPPools {
		pool := &network.IPPools[i]
		c.fillPoolDefaults(pool)
		if live, ok := c.facts.poolAt(prefixOf(*pool)); ok {
			fill(&pool.Name, live.Name)
		}
		fill(&pool.Name, poolName(*pool, network.IPPools))
	}
}

// unlistedPools returns the pools of an Installation that lists none. Pools made earlier stay:
// leaving the field out must never delete the range that pods are using.
func (c *computation) unlistedPools() []operatorv1.IPPool {
	if c.previous != nil && c.previous.CalicoNetwork != nil && len(c.previous.CalicoNetwork.IPPools) > 0 {
		return c.previous.CalicoNetwork.IPPools
	}
	defaults := c.defaultPools()
	var own []operatorv1.IPPool
	onlyDefaults := true
	for _, live := range c.facts.livePools() {
		i := slices.IndexFunc(defaults, func(p operatorv1.IPPool) bool { return prefixOf(p) == prefixOf(live.IPPool) })
		if live.owned {
			own = append(own, live.IPPool)
		}
		if live.owned && i >= 0 {
			defaults[i] = live.IPPool
		} else {
			onlyDefaults = false
		}
	}
	if onlyDefaults {
		return defaults
	}
	return own
}

func (c *computation) defaultPools() []operatorv1.IPPool {
	var pools []operatorv1.IPPool
	cidrs, _ := c.platformCIDRs()
	if c.calicoCNI() {
		for _, cidr := range cidrs {
			pool := operatorv1.IPPool{CIDR: cidr.String()}
			if !slices.ContainsFunc(pools, func(p operatorv1.IPPool) bool { return isV6(p) == isV6(pool) }) {
				pool.Name = defaultPoolName(pool)
			}
			pools = append(pools, pool)
		}
	}
	switch {
	case pools != nil || c.Spec.CNI.IPAM.Type != operatorv1.IPAMPluginCalico:
		return pools
	case c.on(operatorv1.ProviderEKS):
		return []operatorv1.IPPool{{CIDR: "172.16.0.0/16", Encapsulation: operatorv1.EncapsulationVXLAN}}
	}
	return []operatorv1.IPPool{{CIDR: "192.168.0.0/16"}}
}

// platformCIDRs returns the pod network that the cluster was created with, and the object that should say so.
func (c *computation) platformCIDRs() (cidrs []netip.Prefix, source *field.Path) {
	var texts []string
	if c.on(operatorv1.ProviderOpenShift) {
		source = objectPath("Network", "cluster")
		if network := c.facts.networks.Get("", "cluster"); network != nil {
			for _, entry := range network.Spec.ClusterNetwork {
				texts = append(texts, entry.CIDR)
			}
		}
	} else if c.facts.ConfigMaps.Get(metav1.NamespaceSystem, kubeadmConfigName) != nil {
		source = objectPath("ConfigMap", metav1.NamespaceSystem+"/"+kubeadmConfigName)
		texts = strings.Split(c.facts.kubeadmSetting(podSubnetLine), ",")
	}
	for _, text := range texts {
		if cidr, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil {
			cidrs = append(cidrs, cidr.Masked())
		}
	}
	return cidrs, source
}

func (c *computation) fillPoolDefaults(pool *operatorv1.IPPool) {
	if !isV6(*pool) {
		fill(&pool.NATOutgoing, operatorv1.Enabled)
		if c.calicoCNI() {
			fill(&pool.Encapsulation, operatorv1.EncapsulationIPIP)
		}
	}
	fillImpliedPoolFields(pool)
}

// fillImpliedPoolFields spells out what Calico takes an IPPool's absent fields to mean.
func fillImpliedPoolFields(pool *operatorv1.IPPool) {
	fill(&pool.Encapsulation, operatorv1.EncapsulationNone)
	fill(&pool.NATOutgoing, operatorv1.Disabled)
	fill(&pool.NodeSelector, allNodes)
	fill(&pool.AssignmentMode, operatorv1.AssignmentModeAutomatic)
	fill(&pool.DisableBGPExport, new(false))
	fill(&pool.DisableNewAllocations, new(false))
	fill(&pool.BlockSize, new(addressBits(*pool)-6))
	if len(pool.AllowedUses) == 0 {
		pool.AllowedUses = []operatorv1.IPPoolAllowedUse{operatorv1.IPPoolAllowedUseWorkload, operatorv1.IPPoolAllowedUseTunnel}
	}
}

func addressBits(pool operatorv1.IPPool) int32 {
	if isV6(pool) {
		return 128
	}
	return 32
}

func poolName(pool operatorv1.IPPool, all []operatorv1.IPPool) string {
	if len(all) == 1 || len(all) == 2 && isV6(all[0]) != isV6(all[1]) {
		return defaultPoolName(pool)
	}
	prefix := prefixOf(pool)
	return fmt.Sprintf("%s-%d", strings.ReplaceAll(prefix.Addr().StringExpanded(), ":", "."), prefix.Bits())
}

func defaultPoolName(pool operatorv1.IPPool) string {
	if isV6(pool) {
		return "default-ipv6-ippool"
	}
	return "default-ipv4-ippool"
}

func (c *computation) checkPools() {
	pools := c.Spec.CalicoNetwork.IPPools
	if len(pools) > maxPools {
		c.refuse(field.TooMany(specPath("calicoNetwork.ipPools"), len(pools), maxPools))
		return
	}
	for i, pool := range pools {
		path := poolPath(i)
		if !prefixOf(pool).IsValid() {
			c.refuse(field.Invalid(path.Child("cidr"), pool.CIDR, "must be a CIDR, such as 10.244.0.0/16"))
			continue
		}
		for _, other := range pools[:i] {
			if prefixOf(other).Overlaps(prefixOf(pool)) {
				c.refuse(field.Invalid(path.Child("cidr"), pool.CIDR, "overlaps the pool "+other.CIDR))
			} else if other.Name == pool.Name {
				c.refuse(field.Duplicate(path.Child("name"), pool.Name))
			}
		}
		c.checkPoolFields(path, pool)
		c.checkPoolRouting(path, pool)
		c.checkLoadBalancerPool(path, pool)
		for _, address := range c.facts.apiServiceAddresses() {
			if prefixOf(pool).Contains(address.Addr()) {
				c.warn(path.Child("cidr"), "%s overlaps the Service CIDR, which contains %s", pool.CIDR, address.Addr())
			}
		}
	}
	c.checkPoolsWithinPlatform()
}

func (c *computation) checkPoolFields(path *field.Path, pool operatorv1.IPPool) {
	c.refuseEach(path.Child("name"), pool.Name, validation.IsDNS1123Subdomain(pool.Name))
	if bits, size := addressBits(pool), *pool.BlockSize; size < bits-12 || size > bits {
		c.refuse(field.Invalid(path.Child("blockSize"), size, validation.InclusiveRangeError(int(bits-12), int(bits))))
	} else if prefixOf(pool).Bits() > int(size) {
		c.refuse(field.Invalid(path.Child("cidr"), pool.CIDR, fmt.Sprintf("is smaller than one block of /%d; widen it or raise blockSize", size)))
	}
	c.refuse(oneOf(path.Child("encapsulation"), pool.Encapsulation, "IPIP", "IPIPCrossSubnet", "VXLAN", "VXLANCrossSubnet", "None")...)
	c.refuse(toggle(path.Child("natOutgoing"), pool.NATOutgoing)...)
	c.refuse(oneOf(path.Child("assignmentMode"), pool.AssignmentMode, "Automatic", "Manual")...)
	for i, use := range pool.AllowedUses {
		c.refuse(required(path.Child("allowedUses").Index(i), use, "Workload", "Tunnel", "LoadBalancer")...)
		if slices.Contains(pool.AllowedUses[:i], use) {
			c.refuse(field.Duplicate(path.Child("allowedUses").Index(i), use))
		}
	}
}

func (c *computation) checkPoolRouting(path *field.Path, pool operatorv1.IPPool) {
	refuse := func(why string) { c.refuse(field.Invalid(path.Child("encapsulation"), pool.Encapsulation, why)) }
	vxlan := strings.HasPrefix(string(pool.Encapsulation), "VXLAN")
	switch {
	case !c.calicoCNI():
		if pool.Encapsulation != operatorv1.EncapsulationNone {
			refuse("must be None unless cni.type is Calico")
		}
		if pool.NodeSelector != allNodes {
			c.refuse(field.Invalid(path.Child("nodeSelector"), pool.NodeSelector, "must be all() unless cni.type is Calico"))
		}
	case isV6(pool) && strings.HasPrefix(string(pool.Encapsulation), "IPIP"):
		refuse("IPIP cannot carry IPv6; use VXLAN or None")
	case c.hostLocal():
		if vxlan {
			refuse("VXLAN needs cni.ipam.type Calico, not HostLocal")
		}
	case !vxlan && !c.bgp() && c.Spec.CalicoNetwork.ClusterRoutingMode != operatorv1.ClusterRoutingModeFelix &&
		!slices.Contains(pool.AllowedUses, operatorv1.IPPoolAllowedUseLoadBalancer):
		refuse("nothing would route this pool; use VXLAN, or set calicoNetwork.bgp to Enabled or clusterRoutingMode to Felix")
	}
}

func (c *computation) checkLoadBalancerPool(path *field.Path, pool operatorv1.IPPool) {
	if !slices.Contains(pool.AllowedUses, operatorv1.IPPoolAllowedUseLoadBalancer) {
		return
	}
	c.forbid(len(pool.AllowedUses) > 1, path.Child("allowedUses"), "LoadBalancer must be a pool's only use")
	c.forbid(pool.Encapsulation != operatorv1.EncapsulationNone, path.Child("encapsulation"), "must be None in a LoadBalancer pool")
	c.forbid(pool.NodeSelector != allNodes, path.Child("nodeSelector"), "must be all() in a LoadBalancer pool")
	c.forbid(ptr.Deref(pool.DisableBGPExport, false), path.Child("disableBGPExport"), "must be false in a LoadBalancer pool")
}

// checkPoolsWithinPlatform guards the first pools only. Later ones are how a cluster outgrows its first range.
func (c *computation) checkPoolsWithinPlatform() {
	cidrs, source := c.platformCIDRs()
	if source == nil || !c.calicoCNI() || len(c.facts.pools) > 0 {
		return
	}
	if len(cidrs) == 0 {
		c.warn(source, "has no pod CIDR, so the pools cannot be checked against it")
		return
	}
	for i, pool := range c.Spec.CalicoNetwork.IPPools {
		prefix := prefixOf(pool)
		within := func(cidr netip.Prefix) bool { return cidr.Overlaps(prefix) && cidr.Bits() <= prefix.Bits() }
		if prefix.IsValid() && !slices.ContainsFunc(cidrs, within) && !slices.Contains(pool.AllowedUses, operatorv1.IPPoolAllowedUseLoadBalancer) {
			c.refuse(field.Invalid(poolPath(i).Child("cidr"), pool.CIDR, fmt.Sprintf("must lie within the pod network %v of %s", cidrs, source)))
		}
	}
}
