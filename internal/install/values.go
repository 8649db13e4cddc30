package install

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/version"
)

// ThroughService stands for the kubernetes Service, as the API server's address.
const ThroughService = "service"

// Request says which of the chart's values to change. Later fields win over earlier ones, and what
// is left unset stays as it was installed, so that an upgrade cannot drop a flag by accident.
type Request struct {
	// Reset forgets the installed values.
	Reset bool
	// Files and Assignments are as Helm's --values and --set.
	Files, Assignments []string

	Image    string
	Replicas *int
	// APIServer is "host:port", or ThroughService.
	APIServer string
	// Args replace the flags of `keelson run`, unless nil.
	Args []string
}

// Values returns the chart's values for a request, given the installed release, if any.
func (in Installer) Values(ctx context.Context, record *release.Record, request Request) (values map[string]any, err error) {
	if record != nil && !request.Reset {
		if values, err = record.StoredValues(ctx, in.Cluster, identity); err != nil {
			return nil, fmt.Errorf("read the installed values: %w", err)
		}
	}
	installedImage, _ := values["image"].(string)
	if values, err = request.over(values); err != nil {
		return nil, err
	}
	if own := version.Get().Image; own != "" && request.Image == "" && installedImage != "" && values["image"] == installedImage && installedImage != own {
		in.Progress(fmt.Sprintf("keeping the image %s, which was set earlier; to use this release's, pass --set image=", installedImage))
	}
	if !request.Reset && !record.Uninstalled() {
		return values, nil // An operator that has brought the network up has to be able to repair it.
	}
	facts, err := in.gatherFacts(ctx)
	if err != nil {
		return nil, err
	}
	values = loader.MergeMaps(placement(facts, wishesIn(values)), values)
	switch chosen := wishesIn(values); {
	case values["hostNetwork"] == false:
		in.Progress("the operator will use the pod network; if it must be able to repair that network, pass --reset-values --set hostNetwork=true")
	case chosen.apiServer != nil && *chosen.apiServer == "":
		in.Progress("the operator will use the kubernetes Service, which needs kube-proxy or a replacement; without that, pass --api-server HOST:PORT")
	}
	return values, nil
}

func (r Request) over(installed map[string]any) (map[string]any, error) {
	values := loader.MergeMaps(installed, nil)
	for _, path := range r.Files {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var layer map[string]any
		if err := yaml.UnmarshalStrict(text, &layer); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		values = loader.MergeMaps(values, layer)
	}
	for _, assignment := range r.Assignments {
		if err := strvals.ParseInto(assignment, values); err != nil {
			return nil, fmt.Errorf("--set: %w", err)
		}
	}
	if r.Image != "" {
		values["image"] = r.Image
	}
	if values["image"] == "" || values["image"] == nil {
		delete(values, "image") // Helm would let either override the chart's default.
	}
	if r.Replicas != nil {
		values["replicas"] = *r.Replicas
	}
	if r.Args != nil {
		args := []any{}
		for _, arg := range r.Args {
			args = append(args, arg)
		}
		values["args"] = args
	}
	if r.APIServer == ThroughService {
		values = loader.MergeMaps(values, map[string]any{"apiServer": address("", 0)})
	} else if r.APIServer != "" {
		host, port, _ := net.SplitHostPort(r.APIServer) // A failure leaves no port.
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || host == "" || number == 0 {
			return nil, fmt.Errorf("--api-server is %q; give HOST:PORT, or the word %s", r.APIServer, ThroughService)
		}
		values = loader.MergeMaps(values, map[string]any{"apiServer": address(host, int(number))})
	}
	return values, nil
}

func address(host string, port int) map[string]any {
	if host == "" {
		return map[string]any{"host": ""}
	}
	return map[string]any{"host": host, "port": port}
}
