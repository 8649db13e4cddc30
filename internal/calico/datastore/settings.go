package datastore

// Felix's scalar settings, by type.
const (
	felixBooleans = `
		allowIPIPPacketsFromWorkloads allowVXLANPacketsFromWorkloads bpfConnectTimeLoadBalancingEnabled bpfDisableUnprivileged
		bpfEnabled bpfHostConntrackBypass bpfKubeProxyIptablesCleanupEnabled bpfPolicyDebugEnabled debugDisableLogDropping
		disableConntrackInvalidCheck endpointReportingEnabled flowLogsCollectorDebugTrace genericXDPEnabled healthEnabled
		ipipEnabled ipv6Support prometheusGoMetricsEnabled prometheusMetricsEnabled prometheusProcessMetricsEnabled
		prometheusWireGuardMetricsEnabled removeExternalRoutes requireMTUFile routeSyncDisabled sidecarAccelerationEnabled
		usageReportingEnabled useInternalDataplaneDriver vxlanEnabled wireguardEnabled wireguardEnabledV6
		wireguardHostEncryptionEnabled wireguardThreadingEnabled xdpEnabled`
	felixIntegers = `
		bpfExportBufferSizeMB bpfExtToServiceConnmark bpfKubeProxyHealthzPort bpfMaglevMaxEndpointsPerService bpfMaglevMaxServices
		bpfMapSizeConntrack bpfMapSizeConntrackCleanupQueue bpfMapSizeIPSets bpfMapSizeIfState bpfMapSizeNATAffinity
		bpfMapSizeNATBackend bpfMapSizeNATFrontend bpfMapSizePerCpuConntrack bpfMapSizeRoute debugPort deviceRouteProtocol
		goGCThreshold goMaxProcs goMemoryLimitMB healthPort ipipMTU iptablesMarkMask ipv4ElevatedRoutePriority
		ipv4NormalRoutePriority ipv6ElevatedRoutePriority ipv6NormalRoutePriority logActionRateLimitBurst
		maxIpsetSize metadataPort nftablesMarkMask prometheusMetricsPort vxlanMTU vxlanMTUV6 vxlanPort vxlanVNI
		wireguardListeningPort wireguardListeningPortV6 wireguardMTU wireguardMTUV6 wireguardRoutingRulePriority`
	felixDurations = `
		bpfKubeProxyMinSyncPeriod dataplaneWatchdogTimeout debugSimulateCalcGraphHangAfter debugSimulateDataplaneApplyDelay
		debugSimulateDataplaneHangAfter endpointReportingDelay flowLogsFlushInterval interfaceRefreshInterval ipsetsRefreshInterval
		iptablesLockProbeInterval iptablesPostWriteCheckInterval iptablesRefreshInterval liveMigrationRouteConvergenceTime
		netlinkTimeout nftablesRefreshInterval reportingInterval reportingTTL routeRefreshInterval usageReportingInitialDelay
		usageReportingInterval wireguardKeepAlive xdpRefreshInterval`
	felixTexts = `
		awsSrcDstCheck bpfAttachType bpfCTLBLogFilter bpfConnectTimeLoadBalancing bpfConntrackLogLevel bpfConntrackMode
		bpfDataIfacePattern bpfDisableGROForIfaces bpfEnforceRPF bpfExternalServiceMode bpfHostNetworkedNATWithoutCTLB
		bpfJITHardening bpfL3IfacePattern bpfLogLevel bpfMapSizeConntrackScaling bpfProfiling bpfRedirectToPeer cgroupV2Path
		chainInsertMode dataplaneDriver debugHost debugMemoryProfilePath defaultEndpointToHostAction deviceRouteSourceAddress
		deviceRouteSourceAddressIPv6 endpointStatusPathPrefix featureDetectOverride featureGates floatingIPs flowLogsGoldmaneServer
		flowLogsLocalReporter flowLogsPolicyEvaluationMode healthHost interfaceExclude interfacePrefix ipForwarding iptablesBackend
		iptablesFilterAllowAction iptablesFilterDenyAction iptablesMangleAllowAction iptablesNATOutgoingInterfaceFilter
		istioAmbientMode logActionRateLimit logDebugFilenameRegex logFilePath logPrefix logSeverityFile logSeverityScreen
		logSeveritySys metadataAddr mtuIfacePattern natOutgoingAddress natOutgoingExclusions nftablesFilterAllowAction
		nftablesFilterDenyAction nftablesMangleAllowAction nodeSelector openstackRegion policySyncPathPrefix programClusterRoutes
		prometheusMetricsCAFile prometheusMetricsCertFile prometheusMetricsClientAuth prometheusMetricsHost
		prometheusMetricsKeyFile routeSource serviceLoopPrevention windowsManageFirewallRules wireguardInterfaceName
		wireguardInterfaceNameV6 workloadSourceSpoofing`
)

// The programs' settings are open, because patch releases of Calico add to them.
var (
	tableRange    = object(fields{"min max": integer}, "min", "max")
	failsafePorts = listOf(object(fields{"net protocol": text, "port": integer}, "port"))

	felixConfiguration = open(object(fields{
		felixBooleans: boolean, felixIntegers: integer, felixDurations: duration, felixTexts: text,

		"bpfDSROptoutCIDRs bpfExcludeCIDRsFromNAT bpfForceTrackPacketsFromIfaces externalNodesList": texts,

		"bpfConntrackTimeouts": object(fields{
			"creationGracePeriod genericTimeout icmpTimeout tcpEstablished tcpFinsSeen tcpResetSeen tcpSynSent udpTimeout": text,
		}),
		"bpfLogFilters": textMap,
		"bpfPSNATPorts istioDSCPMark natPortRange":           intOrText,
		"failsafeInboundHostPorts failsafeOutboundHostPorts": failsafePorts,
		"healthTimeoutOverrides":                             listOf(object(fields{"name": text, "timeout": duration}, "name", "timeout")),
		"kubeNodePortRanges":                                 listOf(intOrText),
		"nftablesMode":                                       withDefault(text, "Auto"),
		"routeTableRange":                                    tableRange,
		"routeTableRanges":                                   listOf(tableRange),
	}))

	hostEndpointController = object(fields{
		"autoCreate createDefaultHostEndpoint": text,
		"templates":                            listOf(object(fields{"generateName interfacePattern nodeSelector": text, "interfaceCIDRs": texts, "labels": textMap})),
	})
	controllersConfiguration = open(object(fields{
		"controllers": open(object(fields{
			"namespace policy serviceAccount workloadEndpoint": object(fields{"reconcilerPeriod": duration}),

			"node":            object(fields{"reconcilerPeriod leakGracePeriod": duration, "syncLabels": toggle, "hostEndpoint": hostEndpointController}),
			"loadBalancer":    object(fields{"assignIPs": withDefault(oneOf("AllServices", "RequestedServicesOnly"), "AllServices")}),
			"policyMigration": object(fields{"enabled": withDefault(toggle, "Enabled")}),
		})),
		"debugProfilePort prometheusMetricsPort": integer,
		"etcdV3CompactionPeriod":                 duration,
		"healthChecks":                           withDefault(toggle, "Enabled"),
		"logSeverityScreen":                      text,
	}))
)
