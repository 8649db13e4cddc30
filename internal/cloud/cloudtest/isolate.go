package cloudtest

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// proxyAddress can be fixed, since each test has a network of its own.
const proxyAddress = "127.0.0.1:3128"

// folderVariable is set in the process that runs inside the namespace.
const folderVariable = "KEELSON_TEST_CLOUDS"

// Loopback must be up before the test begins, which may start a cluster before it calls Run.
func init() {
	if os.Getenv(folderVariable) == "" {
		return
	}
	if err := raiseLoopback(); err != nil {
		panic("bring up loopback: " + err.Error())
	}
}

// Run runs the calling test again, alone, in a network namespace that has only loopback, and there calls
// test. The environment sends all that the process and its children ask of any host to the stand-ins, and
// makes Own the process's identity at each cloud. Run skips the test where there are no user namespaces.
//
// Nothing can be downloaded there. A test that starts a cluster calls sandboxtest.Shared before Run,
// so that the sandbox's programs are cached: both processes then have a cluster.
func Run(t *testing.T, test func(t *testing.T, clouds *Clouds)) {
	t.Helper()
	if folder := os.Getenv(folderVariable); folder != "" {
		interfaces, err := net.Interfaces()
		if err != nil || slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 }) {
			t.Fatalf("%s is set, but the network is not loopback alone: %v %v", folderVariable, interfaces, err)
		}
		test(t, start(t, folder))
		return
	}
	unshare := []string{"--user", "--map-root-user", "--net"}
	if runtime.GOOS != "linux" || exec.Command("unshare", append(unshare, "true")...).Run() != nil {
		t.Skip("needs unshare, and user namespaces")
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	only := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	again := exec.CommandContext(t.Context(), "unshare", append(unshare, self, "-test.v", "-test.timeout=5m", "-test.run="+only)...)
	again.Env = environment(t.TempDir())
	output, err := again.CombinedOutput()
	switch {
	case err == nil && strings.Contains(string(output), "--- PASS: "+t.Name()+" "):
	case err == nil && strings.Contains(string(output), "--- SKIP: "+t.Name()+" "):
		t.Skipf("in the network namespace:\n%s", output)
	default:
		t.Fatalf("in the network namespace: %v\n%s", err, output)
	}
}

// environment replaces whatever the machine says of clouds and proxies. start writes the files that it names.
func environment(folder string) []string {
	ofMachine := regexp.MustCompile(`(?i)^(AWS_|AZURE_|GOOGLE_|GCE_|CLOUDSDK_|IDENTITY_|MSI_|KUBERNETES_SERVICE_|SSL_CERT_|\w+_PROXY=)`)
	in := func(name string) string { return filepath.Join(folder, name) }
	return append(slices.DeleteFunc(os.Environ(), ofMachine.MatchString),
		folderVariable+"="+folder,
		"HTTPS_PROXY=http://"+proxyAddress, "HTTP_PROXY=http://"+proxyAddress, "SSL_CERT_FILE="+in("ca.crt"), "SSL_CERT_DIR="+in("none"),

		"AWS_REGION="+Region, "AWS_ROLE_ARN="+rolePrefix+Own, "AWS_WEB_IDENTITY_TOKEN_FILE="+in("aws.jwt"),
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE="+in("none"), "AWS_SHARED_CREDENTIALS_FILE="+in("none"),

		"AZURE_CLIENT_ID="+Own, "AZURE_TENANT_ID="+azureTenant, "AZURE_FEDERATED_TOKEN_FILE="+in("azure.jwt"),
		"AZURE_AUTHORITY_HOST=https://"+entraHost+"/", "AZURE_TOKEN_CREDENTIALS=WorkloadIdentityCredential",

		"GOOGLE_APPLICATION_CREDENTIALS="+in("gcp.json"), "GCE_METADATA_HOST="+proxyAddress,
	)
}
