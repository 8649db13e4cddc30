package settings

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	keelsonv1 "github.com/keelson-dev/keelson/api/keelson/v1alpha1"
)

// apiService is expanded by the kubelet to the address at which a pod reaches the API server.
const apiService = "$(KUBERNETES_SERVICE_HOST)"

// NoProxy returns what a cluster's pods reach without a proxy: its own names and the given members,
// sorted and joined with commas. A member of "*" stands alone.
func NoProxy(members ...string) string {
	if slices.Contains(members, "*") {
		return "*"
	}
	all := append([]string{".cluster.local", ".svc", "localhost", "127.0.0.1"}, members...)
	all = slices.DeleteFunc(all, func(member string) bool { return member == "" })
	slices.Sort(all)
	return strings.Join(slices.Compact(all), ",")
}

// ProxyVariables returns the three values under the names by which programs look for them.
func ProxyVariables(httpProxy, httpsProxy, noProxy string) map[string]string {
	return map[string]string{"HTTP_PROXY": httpProxy, "HTTPS_PROXY": httpsProxy, "NO_PROXY": noProxy}
}

func isProxyVariable(name string) bool {
	_, is := ProxyVariables("", "", "")[strings.ToUpper(name)]
	return is
}

// proxyEnv returns a container's variables. Each comes in both cases, since programs disagree on
// which they read.
func proxyEnv(proxy *keelsonv1.Proxy, networks []string) []corev1.EnvVar {
	if proxy == nil {
		return nil
	}
	literal := strings.NewReplacer("$", "$$").Replace
	direct := []string{apiService}
	for _, member := range slices.Concat(proxy.NoProxy, networks) {
		direct = append(direct, literal(member))
	}
	var env []corev1.EnvVar
	for name, value := range ProxyVariables(literal(proxy.HTTPProxy), literal(proxy.HTTPSProxy), NoProxy(direct...)) {
		if value != "" {
			env = append(env, corev1.EnvVar{Name: name, Value: value}, corev1.EnvVar{Name: strings.ToLower(name), Value: value})
		}
	}
	slices.SortFunc(env, func(a, b corev1.EnvVar) int { return strings.Compare(a.Name, b.Name) })
	return env
}
