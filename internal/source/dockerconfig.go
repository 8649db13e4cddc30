package source

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
)

var dockerHubHosts = []string{"index.docker.io", "docker.io", "registry-1.docker.io"}

// A dockerLogin is an entry of a Docker config, for the repositories at and below a path.
type dockerLogin struct {
	key, host, path string
	credential      auth.Credential
}

// credential prefers a login given directly. Of the Docker config's logins for the host, it takes the
// one with the longest matching path, as the kubelet does. A host's only login serves any path, as with Helm.
func (r registryRepo) credential(ctx context.Context) (auth.Credential, error) {
	a := r.access
	given := auth.Credential{Username: a.Username, Password: a.Password, AccessToken: strings.TrimSpace(a.BearerToken)}
	if given != auth.EmptyCredential || len(a.DockerConfig) == 0 {
		return given, nil
	}
	hosts := []string{strings.ToLower(r.ref.Registry)}
	if slices.Contains(dockerHubHosts, hosts[0]) {
		hosts = append(hosts, dockerHubHosts...)
	}
	logins, err := dockerLogins(ctx, a.DockerConfig, hosts)
	if err != nil { // Its text can quote the config.
		return given, fail(permanent, `the Docker config is malformed; it must be JSON with "auths", and each "auth" base64 of user:password`)
	}
	slices.SortFunc(logins, func(a, b dockerLogin) int {
		return cmp.Or(len(b.path)-len(a.path), slices.Index(hosts, a.host)-slices.Index(hosts, b.host), len(a.key)-len(b.key), cmp.Compare(a.key, b.key))
	})
	for _, login := range logins {
		if len(logins) == 1 || login.path == "" || strings.HasPrefix(r.ref.Repository+"/", login.path+"/") {
			return login.credential, nil
		}
	}
	return given, nil
}

// dockerLogins returns a config's logins for the hosts, in no order.
func dockerLogins(ctx context.Context, data []byte, hosts []string) (logins []dockerLogin, err error) {
	type config struct {
		Auths map[string]json.RawMessage `json:"auths"`
	}
	var whole config
	if err := json.Unmarshal(withoutBOM(data), &whole); err != nil {
		return nil, err
	}
	for key, entry := range whole.Auths {
		login := dockerLogin{key: key}
		if login.host, login.path = splitDockerKey(key); !slices.Contains(hosts, login.host) {
			continue
		}
		// The library's store drops a key's path, so it decodes one entry at a time.
		single, err := json.Marshal(config{map[string]json.RawMessage{login.host: entry}})
		if err != nil {
			return nil, err
		}
		store, err := credentials.NewMemoryStoreFromDockerConfig(single)
		if err != nil {
			return nil, err
		}
		if login.credential, err = store.Get(ctx, login.host); err != nil {
			return nil, err
		}
		if login.credential != auth.EmptyCredential {
			logins = append(logins, login)
		}
	}
	return logins, nil
}

// splitDockerKey reads host, host/path, or a URL such as https://host/v1/, whose API version is no part of the path.
func splitDockerKey(key string) (host, path string) {
	key = strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(key), "https://"), "http://")
	host, path, _ = strings.Cut(key, "/")
	if version, rest, _ := strings.Cut(path, "/"); version == "v1" || version == "v2" {
		path = rest
	}
	return host, strings.Trim(path, "/")
}
