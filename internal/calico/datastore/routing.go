package datastore

// Addresses.
var (
	pool = object(fields{
		"cidr":                                  cidr,
		"blockSize":                             integer,
		"ipipMode vxlanMode":                    oneOf("Never", "Always", "CrossSubnet"),
		"natOutgoing disabled disableBGPExport": boolean,
		"nodeSelector namespaceSelector":        text,
		"allowedUses":                           listOf(oneOf("Workload", "Tunnel", "LoadBalancer")),
		"assignmentMode":                        withDefault(oneOf("Automatic", "Manual"), "Automatic"),
	}, "cidr")
	reservation = object(fields{"reservedCIDRs": texts})
	ipamConfig  = object(fields{
		"strictAffinity autoAllocateBlocks": boolean,
		"maxBlocksPerHost":                  integer,
		"kubeVirtVMAddressPersistence":      toggle,
	})
)

// BGP.
var (
	password = object(fields{"secretKeyRef": object(fields{"name key": text, "optional": boolean}, "key")})

	bgpConfiguration = object(fields{
		"asNumber listenPort ipv4NormalRoutePriority ipv6NormalRoutePriority": integer,
		"serviceClusterIPs serviceExternalIPs serviceLoadBalancerIPs":         listOf(object(fields{"cidr": cidr})),
		"localWorkloadPeeringIPV4 localWorkloadPeeringIPV6":                   text,

		"bindMode":                       oneOf("None", "NodeIP"),
		"communities":                    listOf(object(fields{"name value": text})),
		"ignoredInterfaces":              texts,
		"logSeverityScreen":              withDefault(text, "Info"),
		"nodeMeshMaxRestartTime":         duration,
		"nodeMeshPassword":               password,
		"nodeToNodeMeshEnabled":          boolean,
		"prefixAdvertisements":           listOf(object(fields{"cidr": cidr, "communities": texts})),
		"programClusterRoutes":           toggle,
		"serviceLoadBalancerAggregation": withDefault(toggle, "Enabled"),
	})
	bgpPeer = object(fields{
		"node nodeSelector peerIP peerSelector localWorkloadSelector reachableBy reversePeering": text,
		"asNumber localASNumber numAllowedLocalASNumbers ttlSecurity":                            integer,

		"keepaliveTime maxRestartTime": duration,
		"filters":                      texts,
		"keepOriginalNextHop":          boolean,
		"nextHopMode":                  oneOf("Auto", "Self", "Keep"),
		"password":                     password,
		"sourceAddress":                oneOf("UseNodeIP", "None"),
	})
	routeRule = object(fields{
		"action":                    oneOf("Accept", "Reject"),
		"cidr":                      cidr,
		"matchOperator":             oneOf("Equal", "NotEqual", "In", "NotIn"),
		"prefixLength":              object(fields{"min max": integer}),
		"interface source peerType": text,
		"asPathPrefix":              listOf(integer),
		"communities":               object(fields{"values": texts}),
		"priority":                  integer,
		"operations": listOf(object(fields{
			"addCommunity":  object(fields{"value": text}),
			"prependASPath": object(fields{"prefix": listOf(integer)}),
			"setPriority":   object(fields{"value": integer}),
		})),
	}, "action")
	bgpFilter  = object(fields{"importV4 importV6 exportV4 exportV6": listOf(routeRule)})
	nodeStatus = object(fields{"node": text, "classes": listOf(oneOf("Agent", "BGP", "Routes")), "updatePeriodSeconds": integer})
)
