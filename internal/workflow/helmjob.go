package workflow

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"

	"github.com/keelson-dev/keelson/internal/addon/helmchart"
	"github.com/keelson-dev/keelson/internal/cluster"
	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/lease"
	"github.com/keelson-dev/keelson/internal/release"
	"github.com/keelson-dev/keelson/internal/source"
)

// RunHelmJob installs or removes one release, as the pod of a HelmChart's Job. log gets no secrets.
func RunHelmJob(ctx context.Context, config *rest.Config, args []string, log func(string)) error {
	target, err := cluster.Connect(ctx, config)
	if err != nil {
		return err
	}
	input := helmchart.JobInput{Args: args, Getenv: os.Getenv, Files: os.DirFS(cmp.Or(os.Getenv("KEELSON_JOB_ROOT"), "/"))}
	input.APIServer, input.CA = target.Server()
	// Only the temporary folder is sure to be writable.
	request, err := input.Request(source.NewFetcher(cmp.Or(os.Getenv("KEELSON_CACHE_DIR"), filepath.Join(os.TempDir(), "keelson"))))
	if err != nil {
		return err
	}
	request.Cluster = target
	helmchart.InheritSecrets(ctx, request)
	secrets := request.Spec.Secrets()
	secrets.Texts = append(secrets.Texts, request.Secrets...)
	say := func(text string) { log(fault.HideLogins(secrets.Redact(text))) }
	request.Progress = say
	helm := release.New(lease.NewHolder(lease.RoleCommand).Identity())
	work := helm.Converge
	if input.Uninstalls() {
		work = helm.Remove
	}
	if err := work(ctx, request); err != nil {
		if podLog := fault.Log(err); podLog != "" {
			say(podLog)
		}
		return errors.New(fault.HideLogins(secrets.Redact(err.Error())))
	}
	say("done")
	return nil
}
