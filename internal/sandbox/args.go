package sandbox

import "k8s.io/apimachinery/pkg/util/version"

func etcdArgs(dir *workDir, clientURL string) []string {
	return []string{
		"--data-dir=" + dir.path("etcd"),
		"--listen-client-urls=" + clientURL,
		"--advertise-client-urls=" + clientURL,
		"--listen-peer-urls=https://" + loopback + ":0",
		"--initial-advertise-peer-urls=https://" + loopback + ":0",
		"--initial-cluster=default=https://" + loopback + ":0",
		"--cert-file=" + dir.path(etcdCertFile),
		"--key-file=" + dir.path(etcdKeyFile),
		"--trusted-ca-file=" + dir.path(etcdCertFile),
		"--client-cert-auth",
		"--peer-cert-file=" + dir.path(etcdCertFile),
		"--peer-key-file=" + dir.path(etcdKeyFile),
		"--peer-trusted-ca-file=" + dir.path(etcdCertFile),
		"--peer-client-cert-auth",
		"--unsafe-no-fsync",
		// A lone member still waits for an election timeout before it leads.
		"--heartbeat-interval=40",
		"--election-timeout=200",
	}
}

func apiServerArgs(dir *workDir, port, etcdURL string, etcdVersion *version.Version, auditLog string, standIns bool) []string {
	args := []string{
		"--etcd-servers=" + etcdURL,
		"--etcd-cafile=" + dir.path(etcdCertFile),
		"--etcd-certfile=" + dir.path(etcdCertFile),
		"--etcd-keyfile=" + dir.path(etcdKeyFile),
		"--bind-address=" + loopback,
		"--advertise-address=" + loopback,
		"--secure-port=" + port,
		"--tls-cert-file=" + dir.path(certFile),
		"--tls-private-key-file=" + dir.path(keyFile),
		"--token-auth-file=" + dir.path(tokenFile),
		"--anonymous-auth=false",
		"--authorization-mode=Node,RBAC",
		"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + dir.path(signingKeyFile),
		"--service-account-signing-key-file=" + dir.path(signingKeyFile),
		"--service-cluster-ip-range=10.96.0.0/16",
		"--egress-selector-config-file=" + dir.path(egressFile),
		"--allow-privileged",
		// The kubernetes Service gets no endpoints, since those may not be loopback addresses.
		"--endpoint-reconciler-type=none",
	}
	if !servesStreamingLists(etcdVersion) {
		// Refused outright, a client falls back to a plain list. Otherwise it stalls and retries.
		args = append(args, "--feature-gates=WatchList=false")
	}
	if standIns {
		// The resize plugin refuses to grow a claim whose storage class only the real cluster has.
		args = append(args, "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook,PersistentVolumeClaimResize")
	}
	if auditLog != "" {
		args = append(args,
			"--audit-policy-file="+dir.path(auditPolicyFile),
			"--audit-log-path="+auditLog,
			"--audit-log-maxsize=1000000", // In megabytes: never rotate under a reader.
		)
	}
	return args
}

// servesStreamingLists says whether an etcd reports watch progress well enough for the API server to rely on it.
func servesStreamingLists(etcd *version.Version) bool {
	return etcd.AtLeast(version.MustParseGeneric("3.5.13")) ||
		etcd.Minor() == 4 && etcd.AtLeast(version.MustParseGeneric("3.4.31"))
}

// controllerArgs serve the scheduler and the controller manager alike.
func controllerArgs(dir *workDir) []string {
	return []string{
		"--kubeconfig=" + dir.path(systemKubeconfigFile),
		"--secure-port=0",
		"--leader-elect=false",
		"--kube-api-qps=1000",
		"--kube-api-burst=2000",
	}
}

func controllerManagerArgs(dir *workDir, standIns bool) []string {
	args := append(controllerArgs(dir),
		"--root-ca-file="+dir.path(certFile),
		"--service-account-private-key-file="+dir.path(signingKeyFile),
		// It creates this folder, by default under /usr.
		"--flex-volume-plugin-dir="+dir.path("volume-plugins"),
	)
	if standIns {
		// The binder retries after a write conflict only at its next resync, by default in 15 seconds.
		args = append(args, "--pvclaimbinder-sync-period=1s")
	}
	return args
}

func kwokArgs(dir *workDir) []string {
	return []string{
		"--kubeconfig=" + dir.path(systemKubeconfigFile),
		"--config=" + dir.path(stagesFile),
		"--manage-nodes-with-label-selector=" + SimulatedNodeLabel,
		"--node-lease-duration-seconds=40",
	}
}
