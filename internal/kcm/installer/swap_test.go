package installer

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/keelson-dev/keelson/internal/kcm"
	"github.com/keelson-dev/keelson/internal/kcm/kubeadm"
	"github.com/keelson-dev/keelson/internal/must"
)

const (
	goodManifest = "# The node's own.\nspec: {containers: [{name: kube-controller-manager, image: 'kcm:1', command: [kube-controller-manager]}]}\n"
	// noServer names a port on which nothing listens.
	noServer = "{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: 'https://127.0.0.1:1'}}]}"
)

// killedHalfWay returns an installer that has swapped the manifest and then died, on a node whose API server is down.
func killedHalfWay(t *testing.T) *installer {
	dir := t.TempDir()
	in := &installer{
		Order:   kubeadm.Order{Pod: "first", Task: kubeadm.Install, Node: "a", Dir: kubeadm.Dir(dir), Settings: kubeadm.Settings{Flags: kcm.Flags{"v": {"4"}}}},
		Options: Options{Log: slog.New(slog.DiscardHandler)},
	}
	in.Timeout.Duration = 300 * time.Millisecond
	must.Succeed(t, writeFile(filepath.Join(dir, "controller-manager.conf"), []byte(noServer)))
	must.Succeed(t, writeFile(in.Dir.Manifest(kubeadm.ControllerManager), []byte(goodManifest)))
	current, text, err := in.readManifest(kubeadm.ControllerManager)
	must.Succeed(t, err)
	in.api, err = in.connect()
	must.Succeed(t, err)
	must.Succeed(t, in.loadRecord())
	must.Succeed(t, in.replace(t.Context(), kubeadm.ControllerManager, current, text, current.With(in.Settings, 1, in.Dir, stamp())))
	if !in.inPlace() {
		t.Fatal("the manifest was not changed")
	}
	return in
}

func TestWhatTheNextInstallerDoesWithOnlyTheDisk(t *testing.T) {
	upgraded := strings.Replace(goodManifest, "kcm:1", "kcm:2", 1)
	for name, c := range map[string]struct {
		rewrite, pod string
		stopped      bool
		reason, want string
	}{
		"it rolls back at the deadline":        {pod: "first", reason: kubeadm.OperandFailedFallback, want: goodManifest},
		"it undoes another order's change":     {pod: "second", reason: kubeadm.InstallerFailed, want: goodManifest},
		"it keeps a manifest that is newer":    {pod: "first", rewrite: upgraded, reason: kubeadm.InstallerFailed, want: upgraded},
		"it keeps that for another order, too": {pod: "second", rewrite: upgraded, reason: kubeadm.InstallerFailed, want: upgraded},
		"it rolls back when it is stopped":     {pod: "first", stopped: true, want: goodManifest},
	} {
		t.Run(name, func(t *testing.T) {
			in := killedHalfWay(t)
			file := in.Dir.Manifest(kubeadm.ControllerManager)
			in.Pod = c.pod
			if c.rewrite != "" {
				must.Succeed(t, writeFile(file, []byte(c.rewrite)))
			}
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			if c.stopped {
				in.record.Swap.Deadline = time.Now().Add(time.Hour)
				must.Succeed(t, in.saveRecord())
				time.AfterFunc(time.Second, stop)
			}
			result, err := Run(ctx, in.Order, in.Options)
			if result.Reason != c.reason || (err != nil) != c.stopped {
				t.Fatalf("got %+v, %v; want the reason %q", result, err, c.reason)
			}
			text, err := os.ReadFile(file)
			must.Succeed(t, err)
			if others, _ := os.ReadDir(filepath.Dir(file)); string(text) != c.want || len(others) != 1 {
				t.Fatalf("the folder holds %v, and the manifest is:\n%s", others, text)
			}
			if again, _ := Run(ctx, in.Order, in.Options); again != result {
				t.Errorf("a further run gives %+v, want %+v", again, result)
			}
		})
	}
}
