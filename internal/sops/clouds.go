package sops

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/getsops/sops/v3/azkv"
	"github.com/getsops/sops/v3/gcpkms"
	"github.com/getsops/sops/v3/kms"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/fault"
)

// Flux's names for the entries of a decryption Secret.
const (
	awsEntry   = "sops.aws-kms"
	azureEntry = "sops.azure-kv"
	gcpEntry   = "sops.gcp-kms"
	vaultEntry = "sops.vault-token"
)

// Each of these functions gives the master key a credential, since the sops module would otherwise use the process's own.
// None passes on the error of a Secret's parser, which may quote it.

func (s *Services) askAWS(ctx context.Context, key kms.MasterKey) ([]byte, error) {
	// The region becomes part of the host's name.
	name, err := arn.Parse(key.Arn)
	if err != nil || len(validation.IsDNS1123Label(name.Region)) > 0 {
		return nil, fault.Stallf("the key's ARN names no region")
	}
	if err := s.checkIdentity(s.Credentials.AWS); err != nil {
		return nil, err
	}
	var provider aws.CredentialsProvider
	if s.Credentials.AWS == nil {
		provider = s.Identity.AWS(ctx, name.Region)
	} else {
		var login struct {
			ID      string `json:"aws_access_key_id"`
			Secret  string `json:"aws_secret_access_key"`
			Session string `json:"aws_session_token"`
		}
		if yaml.Unmarshal(s.Credentials.AWS, &login) != nil || login.ID == "" || login.Secret == "" {
			return nil, fault.Stallf("%s must be YAML with aws_access_key_id and aws_secret_access_key", awsEntry)
		}
		provider = credentials.NewStaticCredentialsProvider(login.ID, login.Secret, login.Session)
	}
	key.AwsProfile = "" // A file does not choose among the process's settings.
	kms.NewCredentialsProvider(provider).ApplyToMasterKey(&key)
	return key.DecryptContext(ctx)
}

// inKeyVault reports whether a URL is of Key Vault or Managed HSM, in one of Azure's clouds.
func inKeyVault(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" {
		return false
	}
	_, domain, _ := strings.Cut(strings.ToLower(parsed.Hostname()), ".")
	service, suffix, _ := strings.Cut(domain, ".")
	return (service == "vault" || service == "managedhsm") && slices.Contains([]string{"azure.net", "azure.cn", "usgovcloudapi.net"}, suffix)
}

func (s *Services) askAzure(ctx context.Context, key azkv.MasterKey) ([]byte, error) {
	if !inKeyVault(key.VaultURL) {
		return nil, fault.Stallf("the key's URL is not one of Azure's, so it is sent no token")
	}
	if err := s.checkIdentity(s.Credentials.Azure); err != nil {
		return nil, err
	}
	if s.azure == nil && s.Credentials.Azure != nil {
		login, err := azureLogin(s.Credentials.Azure, s.Confined)
		if err != nil {
			return nil, fault.Stall(err)
		}
		s.azure = login
	}
	credential := s.azure
	if credential == nil {
		credential = s.Identity.Azure(ctx)
	}
	azkv.NewTokenCredential(credential).ApplyToMasterKey(&key)
	return key.DecryptContext(ctx)
}

func azureLogin(entry []byte, confined bool) (azcore.TokenCredential, error) {
	var login struct {
		TenantID, ClientID, ClientSecret, AuthorityHost string
		ClientCertificate, ClientCertificatePassword    string
		ClientCertificateSendChain                      bool
		// The az command prints these names.
		Tenant, AppID, Password string
	}
	if yaml.Unmarshal(entry, &login) != nil {
		return nil, fault.Stallf("%s is not a map in YAML or JSON", azureEntry)
	}
	tenant, client, secret := cmp.Or(login.TenantID, login.Tenant), cmp.Or(login.ClientID, login.AppID), cmp.Or(login.ClientSecret, login.Password)
	options := azcore.ClientOptions{Cloud: azcloud.Configuration{ActiveDirectoryAuthorityHost: login.AuthorityHost}}
	switch {
	case tenant != "" && client != "" && secret != "":
		return azidentity.NewClientSecretCredential(tenant, client, secret, &azidentity.ClientSecretCredentialOptions{ClientOptions: options})
	case tenant != "" && client != "" && login.ClientCertificate != "":
		chain, private, err := azidentity.ParseCertificates([]byte(login.ClientCertificate), []byte(login.ClientCertificatePassword))
		if err != nil {
			return nil, fault.Stallf("clientCertificate of %s is not a certificate with its private key", azureEntry)
		}
		return azidentity.NewClientCertificateCredential(tenant, client, chain, private,
			&azidentity.ClientCertificateCredentialOptions{ClientOptions: options, SendCertificateChain: login.ClientCertificateSendChain})
	case login.ClientID == "":
		return nil, fault.Stallf("%s must have clientId, and for a service principal also tenantId and clientSecret or clientCertificate", azureEntry)
	case confined:
		return nil, fault.Stallf("%s names a managed identity of the operator's node, which a tenant may not use; set decryption.serviceAccountName", azureEntry)
	}
	return azidentity.NewManagedIdentityCredential(&azidentity.ManagedIdentityCredentialOptions{ID: azidentity.ClientID(login.ClientID)})
}

func (s *Services) askGCP(ctx context.Context, key gcpkms.MasterKey) (share []byte, err error) {
	if err := s.checkIdentity(s.Credentials.GCP); err != nil {
		return nil, err
	}
	if s.gcp == nil && s.Credentials.GCP != nil {
		// The source keeps its token for the build, so it outlives this request.
		if s.gcp, err = gcpLogin(context.WithValue(s.ctx, oauth2.HTTPClient, &http.Client{Timeout: serviceTimeout}), s.Credentials.GCP); err != nil {
			return nil, err
		}
	}
	source := s.gcp
	if source == nil {
		source = s.Identity.GCP(ctx)
	}
	// The client would keep only the text of a failed login.
	token, err := source.Token()
	if err != nil {
		return nil, err
	}
	gcpkms.NewTokenSource(oauth2.StaticTokenSource(token)).ApplyToMasterKey(&key)
	gcpkms.UseRESTClient{}.ApplyToMasterKey(&key)
	return key.DecryptContext(ctx)
}

// gcpLogin refuses the other types of file, which can have the process send its own files to any address, or run a command.
func gcpLogin(ctx context.Context, entry []byte) (oauth2.TokenSource, error) {
	var file struct{ Type google.CredentialsType }
	entry = withoutBOM(entry)
	if json.Unmarshal(entry, &file) == nil && (file.Type == google.ServiceAccount || file.Type == google.AuthorizedUser) {
		if login, err := google.CredentialsFromJSONWithType(ctx, entry, file.Type, "https://www.googleapis.com/auth/cloud-platform"); err == nil {
			return login.TokenSource, nil
		}
	}
	return nil, fault.Stallf("%s must be a JSON key of the type service_account or authorized_user", gcpEntry)
}
