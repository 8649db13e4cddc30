package installer

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
)

// serving passes if the kubelet runs this very manifest and the program answers its probe. If since is
// set, a crash after that time is a failure.
func (in *installer) serving(ctx context.Context, manifest *kubeadm.Manifest, since time.Time) error {
	container := manifest.Container()
	mirror, err := in.api.CoreV1().Pods(kubeadm.Namespace).Get(ctx, manifest.Pod.Name+"-"+in.Node, metav1.GetOptions{})
	if err != nil {
		return err
	}
	at := slices.IndexFunc(mirror.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool { return status.Name == container.Name })
	if at < 0 || mirror.Annotations[kubeadm.StampAnnotation] != manifest.Pod.Annotations[kubeadm.StampAnnotation] {
		return fmt.Errorf("the kubelet has not started %s from this manifest", container.Name)
	}
	status := mirror.Status.ContainerStatuses[at]
	// The process of the last manifest may still hold the port at a first start.
	if ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); ended != nil && !since.IsZero() &&
		!ended.FinishedAt.Time.Before(since.Truncate(time.Second)) && !strings.Contains(ended.Message, "address already in use") {
		return failf(kubeadm.OperandFailed, "%s %s", container.Name, describeExit(ended))
	}
	if waiting := status.State.Waiting; waiting != nil {
		return fmt.Errorf("%s is not running: %s %s", container.Name, waiting.Reason, waiting.Message)
	} else if status.State.Running == nil {
		return fmt.Errorf("%s is not running", container.Name)
	}
	return probe(ctx, container, mirror.Status.PodIP)
}

var (
	fatalLine = regexp.MustCompile(`^([EF]\d{4} |Error: |error: |panic: )`)
	logHeader = regexp.MustCompile(`^[IWEF]\d{4} [\d:.]+ +\d+ \S+\] `)
)

// describeExit picks the last error from the end of a log.
func describeExit(ended *corev1.ContainerStateTerminated) string {
	lines := strings.Split(strings.TrimSpace(ended.Message), "\n")
	line := lines[len(lines)-1]
	for _, candidate := range lines {
		if fatalLine.MatchString(candidate) {
			line = candidate
		}
	}
	line = strings.TrimPrefix(logHeader.ReplaceAllString(line, ""), "Error: ")
	if quoted, ok := strings.CutPrefix(line, `"command failed" err=`); ok {
		if plain, err := strconv.Unquote(quoted); err == nil {
			line = plain
		}
	}
	return fmt.Sprintf("exited with code %d: %s", ended.ExitCode, cmp.Or(line, ended.Reason))
}

// prober trusts any certificate, as the kubelet's probes do: the program signs its own, and nothing is sent.
var prober = &http.Client{
	Timeout:       requestTimeout,
	Transport:     &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// probe does what the kubelet will, without its minutes of patience.
func probe(ctx context.Context, container corev1.Container, podIP string) error {
	declared := cmp.Or(container.ReadinessProbe, container.LivenessProbe, container.StartupProbe)
	if declared == nil || declared.HTTPGet == nil {
		return nil
	}
	get, port := declared.HTTPGet, declared.HTTPGet.Port.String()
	for _, named := range container.Ports {
		if named.Name == port {
			port = strconv.Itoa(int(named.ContainerPort))
		}
	}
	address := url.URL{Scheme: strings.ToLower(string(cmp.Or(get.Scheme, corev1.URISchemeHTTP))), Host: net.JoinHostPort(cmp.Or(get.Host, podIP, "127.0.0.1"), port)}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String()+"/"+strings.TrimPrefix(get.Path, "/"), nil)
	if err != nil {
		return err
	}
	response, err := prober.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s answers %s", request.URL, response.Status)
	}
	return nil
}
