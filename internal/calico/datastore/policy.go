package datastore

// Calico's own policies.
var (
	action = oneOf("Allow", "Deny", "Log", "Pass")

	ruleEnd = object(fields{
		"selector notSelector namespaceSelector": text,
		"nets notNets":                           texts,
		"ports notPorts":                         listOf(intOrText),
		"serviceAccounts":                        object(fields{"names": texts, "selector": text}),
		"services":                               object(fields{"name namespace": text}),
	})
	rule = object(fields{
		"action":               action,
		"source destination":   ruleEnd,
		"ipVersion":            integer,
		"protocol notProtocol": intOrText,
		"icmp notICMP":         object(fields{"type code": integer}),
		"http":                 object(fields{"methods": texts, "paths": listOf(object(fields{"exact prefix": text}))}),
		"metadata":             object(fields{"annotations": textMap}),
	}, "action")
	policy = object(fields{
		"tier":                            withDefault(text, "default"),
		"order":                           number,
		"selector serviceAccountSelector": text,
		"types":                           listOf(oneOf("Ingress", "Egress")),
		"ingress egress":                  listOf(rule),
		"performanceHints":                texts,
	})
	globalPolicy = extend(policy, fields{"namespaceSelector": text, "applyOnForward doNotTrack preDNAT": boolean})
	staged       = fields{"stagedAction": withDefault(oneOf("Set", "Delete", "Learn", "Ignore"), "Set")}

	tier         = object(fields{"order": number, "defaultAction": withDefault(action, "Deny")})
	networkSet   = object(fields{"nets": texts})
	hostEndpoint = object(fields{
		"node interfaceName":   text,
		"expectedIPs profiles": texts,
		"ports":                listOf(object(fields{"name": text, "port": integer, "protocol": intOrText}, "name", "port", "protocol")),
	})
)

// Kubernetes' policies.
var (
	labelSelector = object(fields{
		"matchLabels":      textMap,
		"matchExpressions": listOf(object(fields{"key operator": text, "values": texts}, "key", "operator")),
	})

	policyPeers = listOf(object(fields{
		"podSelector namespaceSelector": labelSelector,
		"ipBlock":                       object(fields{"cidr": text, "except": texts}, "cidr"),
	}))
	policyPorts      = listOf(object(fields{"protocol": text, "port": intOrText, "endPort": integer}))
	kubernetesPolicy = object(fields{
		"podSelector": labelSelector,
		"policyTypes": texts,
		"ingress":     listOf(object(fields{"from": policyPeers, "ports": policyPorts})),
		"egress":      listOf(object(fields{"to": policyPeers, "ports": policyPorts})),
	})

	clusterPeer = object(fields{
		"namespaces": labelSelector,
		"pods":       object(fields{"podSelector namespaceSelector": labelSelector}, "podSelector"),
	})
	clusterPort = object(fields{"number": integer, "range": object(fields{"start end": integer}, "start", "end")})
	clusterRule = object(fields{
		"name":      text,
		"action":    oneOf("Accept", "Deny", "Pass"),
		"protocols": listOf(object(fields{"tcp udp sctp": object(fields{"destinationPort": clusterPort}), "destinationNamedPort": text})),
	}, "action")
	clusterPolicy = object(fields{
		"tier":     oneOf("Admin", "Baseline"),
		"priority": integer,
		"subject":  clusterPeer,
		"ingress":  listOf(extend(clusterRule, fields{"from": listOf(clusterPeer)})),
		"egress":   listOf(extend(clusterRule, fields{"to": listOf(extend(clusterPeer, fields{"networks": texts}))})),
	}, "tier", "priority", "subject")
)
