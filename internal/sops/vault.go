package sops

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/getsops/sops/v3/hcvault"
	"github.com/golang-jwt/jwt/v5"
	vault "github.com/hashicorp/vault/api"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/fault"
)

// VaultLoginsOf reads the data of the ConfigMap that lists the Vaults at which service accounts log in.
func VaultLoginsOf(data map[string]string) (map[string]string, error) {
	var config struct {
		Instances []struct{ Address, LoginPath string }
	}
	text, found := data["config.yaml"]
	if err := yaml.Unmarshal([]byte(text), &config); err != nil || !found {
		return nil, errors.New("it must have the key config.yaml, with a list of instances")
	}
	logins := map[string]string{}
	for i, instance := range config.Instances {
		if instance.Address == "" || instance.LoginPath == "" {
			return nil, fmt.Errorf("instances[%d] needs an address and a loginPath", i)
		}
		logins[withoutSlash(instance.Address)] = instance.LoginPath
	}
	return logins, nil
}

func withoutSlash(address string) string { return strings.TrimRight(address, "/") }

// askVault sends what belongs to the process only to an address that its owner has named, since a file can name any.
func (s *Services) askVault(ctx context.Context, key hcvault.MasterKey) (share []byte, err error) {
	address := withoutSlash(key.VaultAddress)
	if parsed, err := url.Parse(address); err != nil || (parsed.Scheme != "https" && parsed.Scheme != "http") {
		return nil, fault.Stallf("the key's address is not an HTTP URL")
	}
	// The request must be one to decrypt, and not one to sys/seal.
	if !fs.ValidPath(strings.Trim(key.EnginePath, "/")) || !fs.ValidPath(key.KeyName) || strings.Contains(key.KeyName, "/") {
		return nil, fault.Stallf("the key's path is not that of a transit key")
	}
	own := !s.Confined && (s.VaultLogins[address] != "" || address == withoutSlash(os.Getenv(vault.EnvVaultAddress)))
	config := vault.DefaultConfig()
	if config.Error != nil {
		return nil, fault.Stall(config.Error)
	} else if config.AgentAddress != "" && !own {
		return nil, fault.Stallf("the request would go to the agent of %s, which is only for the process's own Vault", vault.EnvVaultAgentAddr)
	}
	transport := vaultTransport{Transport: config.HttpClient.Transport.(*http.Transport), own: own}
	defer transport.CloseIdleConnections()
	if !own {
		transport.TLSClientConfig.Certificates, transport.TLSClientConfig.GetClientCertificate = nil, nil
	}
	config.Address, config.HttpClient.Transport = address, transport
	token, err := s.vaultToken(ctx, config, own)
	if err == nil {
		key.VaultAddress = address
		hcvault.Token(token).ApplyToMasterKey(&key)
		hcvault.NewHTTPClient(config.HttpClient).ApplyToMasterKey(&key)
		share, err = key.DecryptContext(ctx)
	}
	return share, vaultAnswer(err)
}

// vaultToken goes by Flux's order. It never returns an empty token, for which the sops module would take the process's own.
func (s *Services) vaultToken(ctx context.Context, config *vault.Config, own bool) (token string, err error) {
	if token := strings.TrimSpace(string(s.Credentials.Vault)); token != "" {
		return token, nil
	}
	if s.NoVaultLogins != nil {
		return "", s.NoVaultLogins
	}
	if path := s.VaultLogins[config.Address]; path != "" {
		if s.vaultTokens[config.Address] == "" {
			s.vaultTokens[config.Address], err = s.vaultLogin(ctx, config, path)
		}
		return s.vaultTokens[config.Address], err
	}
	if own {
		token = os.Getenv(vault.EnvVaultToken)
		if home, err := os.UserHomeDir(); token == "" && err == nil {
			saved, _ := os.ReadFile(filepath.Join(home, ".vault-token")) // Without it there is no token.
			token = strings.TrimSpace(string(saved))
		}
	}
	if token != "" {
		return token, nil
	}
	advice := "put " + vaultEntry + " in the decryption Secret, or list the address in --sops-vault-configmap"
	if !s.Confined {
		advice = "set VAULT_ADDR to it and VAULT_TOKEN; or, for a Kustomization, " + advice
	}
	return "", fault.Stallf("there is no token for this address; %s", advice)
}

// vaultLogin exchanges a service account's token, which is good for this Vault alone, under the role NAMESPACE_NAME.
func (s *Services) vaultLogin(ctx context.Context, config *vault.Config, path string) (string, error) {
	if err := s.checkIdentity(nil); err != nil {
		return "", err
	}
	token, err := s.Identity.Token(ctx, config.Address)
	if err != nil {
		return "", err
	}
	client, err := vault.NewClient(config)
	if err != nil {
		return "", err
	}
	client.ClearToken()
	role := roleOf(token)
	answer, err := client.Logical().WriteWithContext(ctx, path, map[string]any{"role": role, "jwt": token})
	if err == nil && (answer == nil || answer.Auth == nil || answer.Auth.ClientToken == "") {
		err = errors.New("the answer has no token")
	}
	if err != nil {
		return "", fmt.Errorf("logging in at %s as %s: %w", path, role, vaultAnswer(err))
	}
	return answer.Auth.ClientToken, nil
}

// roleOf reads the account from its token, since the process knows its own in no other way.
func roleOf(token string) string {
	var claims jwt.RegisteredClaims
	_, _, _ = jwt.NewParser().ParseUnverified(token, &claims) // The auth library has parsed it.
	return strings.ReplaceAll(strings.TrimPrefix(claims.Subject, "system:serviceaccount:"), ":", "_")
}

// vaultAnswer leaves out a body that is not Vault's, lest a file's author read other servers through the status.
func vaultAnswer(err error) error {
	answer, answered := errors.AsType[*vault.ResponseError](err)
	switch {
	case !answered:
		return err
	case answer.RawError:
		return fmt.Errorf("status %d", answer.StatusCode)
	}
	return fmt.Errorf("status %d: %s", answer.StatusCode, strings.Join(answer.Errors, ", "))
}

// vaultTransport bounds an answer, and keeps the headers of VAULT_HEADERS to the process's own Vault.
type vaultTransport struct {
	*http.Transport
	own bool
}

// RoundTrip implements http.RoundTripper.
func (t vaultTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !t.own {
		request = request.Clone(request.Context())
		maps.DeleteFunc(request.Header, func(name string, _ []string) bool { return !strings.HasPrefix(name, "X-Vault-") })
	}
	response, err := t.Transport.RoundTrip(request)
	if err == nil {
		const longest = 1 << 20
		response.Body = http.MaxBytesReader(nil, response.Body, longest)
	}
	return response, err
}
