package sandbox

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/kubernetes"
)

const (
	loopback = "127.0.0.1"
	// bootTimeout is far above the usual few seconds, for machines that start many sandboxes at once.
	bootTimeout = 3 * time.Minute
)

var errPortTaken = errors.New("address already in use")

// boot starts etcd, then the API server, then all of its clients at once. Starting any sooner is slower, as each
// backs off for a second or more when its server is not there yet.
func (c *Cluster) boot(ctx context.Context, paths programs, opts Options) error {
	ctx, cancel := context.WithTimeoutCause(ctx, bootTimeout, fmt.Errorf("not ready after %s", bootTimeout))
	defer cancel()

	etcdPort, err := freePort()
	if err != nil {
		return err
	}
	apiPort, err := freePort()
	if err != nil {
		return err
	}
	if err := writeEtcdCertificate(c.dir); err != nil {
		return err
	}
	etcdURL := "https://" + net.JoinHostPort(loopback, etcdPort)
	if err := c.launch(paths, etcd, etcdArgs(c.dir, etcdURL)); err != nil {
		return err
	}
	client, err := c.prepare("https://"+net.JoinHostPort(loopback, apiPort), opts)
	if err != nil {
		return err
	}
	var etcdVersion *version.Version
	if err := c.await(ctx, etcd, func() (err error) {
		etcdVersion, err = getEtcdVersion(ctx, c.dir, etcdURL)
		return err
	}); err != nil {
		return err
	}

	c.startAPIServer = func(ctx context.Context) error {
		args := append(apiServerArgs(c.dir, apiPort, etcdURL, etcdVersion, c.AuditLog, opts.StandIns), opts.APIServerFlags...)
		if err := c.launch(paths, apiServer, args); err != nil {
			return err
		}
		c.apiServer = c.processes[len(c.processes)-1]
		return c.await(ctx, apiServer, func() error {
			return client.RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
		})
	}
	if err := c.startAPIServer(ctx); err != nil {
		return err
	}

	if err := errors.Join(
		c.launch(paths, controllerManager, controllerManagerArgs(c.dir, opts.StandIns)),
		c.launch(paths, scheduler, controllerArgs(c.dir)),
		c.launch(paths, kwok, kwokArgs(c.dir)),
	); err != nil {
		return err
	}
	if c.standIns != nil {
		if err := c.standIns.start(c.alive); err != nil {
			return err
		}
	}
	return c.populate(ctx, client, opts.Nodes)
}

// RestartAPIServer kills the API server, and returns once another is ready on the same port.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.apiServer.kill()
	return c.startAPIServer(ctx)
}

// prepare sets up all that the API server reads, and returns a client whose requests stay out of the audit log.
func (c *Cluster) prepare(host string, opts Options) (*kubernetes.Clientset, error) {
	admin, system, err := writeCredentials(c.dir, host, opts.StandIns)
	if err != nil {
		return nil, err
	}
	c.Config, c.Kubeconfig = admin, c.dir.path(adminKubeconfigFile)
	if err := writeConfig(c.dir, opts); err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(system)
	if err != nil {
		return nil, err
	}
	proxy := egressProxy{backends: backends{client: client}, allowLoopback: !opts.StandIns}
	if opts.StandIns {
		c.standIns = &standIns{client: client}
		if proxy.backends.authority, err = newAuthority(c.dir); err != nil {
			return nil, err
		}
	}
	c.egress, err = serveEgress(c.dir.path(egressSocket), proxy)
	return client, err
}

// populate adds the nodes, and waits until a pod in the default namespace could be admitted and scheduled.
func (c *Cluster) populate(ctx context.Context, client kubernetes.Interface, nodes int) error {
	info, err := client.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	c.Version = info.GitVersion
	for i := range nodes {
		if _, err := client.CoreV1().Nodes().Create(ctx, newNode(i, c.Version), metav1.CreateOptions{}); err != nil {
			return err
		}
	}
	if err := c.await(ctx, "the nodes", func() error { return nodesSchedulable(ctx, client) }); err != nil {
		return err
	}
	return c.await(ctx, controllerManager, func() error {
		_, err := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// launch starts one of the cluster's programs. Its exit ends the cluster, with the end of its log as the cause.
func (c *Cluster) launch(paths programs, name string, args []string) error {
	log, err := os.Create(c.dir.path(name + ".log"))
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(paths[name], args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = c.dir.root, log, log
	// The user's proxies, ETCD_* variables and ~/.kwok must not reach these programs. GOGC trades memory for CPU.
	cmd.Env = []string{"HOME=" + c.dir.root, "USERPROFILE=" + c.dir.root, "TMPDIR=" + c.dir.root, "GOGC=200"}
	if name == apiServer && c.standIns != nil {
		cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+c.dir.path(authorityFile))
	}
	p, err := startProcess(cmd, true)
	if err != nil {
		return fmt.Errorf("start %s: %w", name, err)
	}
	c.processes = append(c.processes, p)
	go func() {
		<-p.done
		if c.alive.Err() == nil && !p.killed.Load() {
			c.end(describeExit(name, cmd.ProcessState, log.Name()))
		}
	}()
	return nil
}

func describeExit(name string, state *os.ProcessState, logPath string) error {
	log, _ := os.ReadFile(logPath) // The exit is worth reporting even without it.
	tail := lastLines(string(log))
	if strings.Contains(tail, errPortTaken.Error()) {
		return fmt.Errorf("the sandbox's %s could not listen: %w", name, errPortTaken)
	}
	return fmt.Errorf("the sandbox's %s ended (%s); its log ends with:%s", name, state, tail)
}

// await repeats a check until it passes, the context ends or the cluster does.
func (c *Cluster) await(ctx context.Context, what string, check func() error) error {
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-c.alive.Done():
			return context.Cause(c.alive)
		case <-ctx.Done():
			return fmt.Errorf("%w while waiting for %s (%w)", context.Cause(ctx), what, err)
		}
	}
}

func freePort() (string, error) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.ParseIP(loopback)})
	if err != nil {
		return "", err
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), nil
}
