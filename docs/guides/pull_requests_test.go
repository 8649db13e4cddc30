package guides

import "testing"

func TestPullRequests(t *testing.T) {
	// The page needs no cluster, but starting one caches the programs that the rehearsal cannot download here.
	g := newGuide(t, "pull-requests")
	g.ServeWebChart()
	g.Write("addons/web.yaml", webHelmChart)
	g.Commit()
	g.Sh("unset KUBECONFIG\nFOLDER=addons KUBE_VERSION=" + g.Cluster.Version)
	g.Follow()
}
