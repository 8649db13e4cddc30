package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/keelson-dev/keelson/internal/health"
	"github.com/keelson-dev/keelson/internal/sandbox"
)

const (
	idleFor = time.Minute
	repairs = 21
	// healthy is the number of releases that are installed behind the stuck ones.
	healthy = 20
)

// stuckHook is a pod that never ends, so that its release's action stays parked.
const stuckHook = `apiVersion: v1
kind: Pod
metadata: {name: "{{ .Release.Name }}", labels: {` + sandbox.SimulateLabel + `: hold}, annotations: {helm.sh/hook: pre-install}}
spec: {restartPolicy: Never, containers: [{name: main, image: registry.example.com/hook}]}`

func steadyScenarios(size, crowd int) []scenario {
	releases := independent(size, "first")
	scenarios := []scenario{
		{name: "idle", after: releases, own: measureSteady},
		{name: "crowded", after: releases, crowd: crowd, own: measureSteady},
	}
	for _, stuck := range []int{0, 4, size} {
		scenarios = append(scenarios, scenario{name: "stuck", after: independent(healthy, "first"), stuck: stuck, own: measureBehindStuck})
	}
	return scenarios
}

// measureSteady starts the operator on installed releases, leaves it alone, and then deletes objects.
func measureSteady(ctx context.Context, s scenario, keelson string) (results []result, err error) {
	r, err := newRunner(ctx, s, keelsonTool(keelson))
	if err != nil {
		return nil, err
	}
	defer r.close()
	client := kubernetes.NewForConfigOrDie(unthrottled(r.cluster.Config))
	if _, err := r.apply(ctx, s.after); err != nil {
		return nil, err
	} else if err := fillCrowd(ctx, client, s.crowd); err != nil {
		return nil, err
	}
	operator, err := startOperator(r.cluster, keelson, r.home)
	if err != nil {
		return nil, err
	}
	defer operator.stop()
	// The first repair shows that the operator has looked at the releases.
	if _, err := operator.during(ctx, r.repairOf(s.after[len(s.after)-1])); err != nil {
		return nil, err
	}
	time.Sleep(5 * time.Second)
	idle, err := operator.during(ctx, func(ctx context.Context) error {
		select {
		case <-ctx.Done():
		case <-time.After(idleFor):
		}
		return ctx.Err()
	})
	if err == nil && idle.writes > idle.leaseWrites {
		err = fmt.Errorf("the idle operator wrote %d times besides its lease", idle.writes-idle.leaseWrites)
	}
	if s.crowd > 0 {
		s.name = fmt.Sprintf("idle among %d", s.crowd)
	}
	results = append(results, r.result(s, idle))
	if err != nil || s.crowd > 0 {
		return results, err
	}
	var each []usage
	for _, release := range s.after[:min(repairs, len(s.after))] {
		used, err := operator.during(ctx, r.repairOf(release))
		if err != nil {
			return results, err
		}
		each = append(each, used)
	}
	slices.SortFunc(each, func(a, b usage) int { return int(a.wall - b.wall) })
	one := s.after[:1]
	return append(results, r.result(scenario{name: "repair, median", after: one}, each[len(each)/2]),
		r.result(scenario{name: "repair, slowest", after: one}, each[len(each)-1])), nil
}

// repairOf deletes a release's ConfigMap, and waits for a new one.
func (r runner) repairOf(release release) func(context.Context) error {
	return func(ctx context.Context) error {
		client := kubernetes.NewForConfigOrDie(asBench(r.cluster.Config)).CoreV1().ConfigMaps(namespace)
		changes, err := client.Watch(ctx, metav1.SingleObject(metav1.ObjectMeta{Name: release.Name, ResourceVersion: "0"}))
		if err != nil {
			return err
		}
		defer changes.Stop()
		<-changes.ResultChan() // The object as it is.
		if err := client.Delete(ctx, release.Name, metav1.DeleteOptions{}); err != nil {
			return err
		}
		for change := range changes.ResultChan() {
			if change.Type == watch.Added {
				return nil
			}
		}
		return fmt.Errorf("ConfigMap %s was not restored", release.Name)
	}
}

// fillCrowd makes objects that are none of Keelson's business: half Secrets, and half pods that wait
// for a scheduler of another name.
func fillCrowd(ctx context.Context, client kubernetes.Interface, size int) error {
	var workers errgroup.Group
	workers.SetLimit(floorWorkers)
	for i := range size / 2 {
		workers.Go(func() error {
			named := metav1.ObjectMeta{Name: fmt.Sprint("unrelated-", i)}
			_, secretErr := client.CoreV1().Secrets(namespace).Create(ctx, &corev1.Secret{ObjectMeta: named, StringData: map[string]string{"key": strings.Repeat("x", 1024)}}, metav1.CreateOptions{})
			_, podErr := client.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{ObjectMeta: named, Spec: corev1.PodSpec{
				SchedulerName: "nobody", Containers: []corev1.Container{{Name: "main", Image: "registry.example.com/unrelated"}},
			}}, metav1.CreateOptions{})
			return errors.Join(secretErr, podErr)
		})
	}
	return workers.Wait()
}

// measureBehindStuck has an operator install healthy releases, while others hang in their hooks.
func measureBehindStuck(ctx context.Context, s scenario, keelson string) ([]result, error) {
	r, err := newRunner(ctx, s, keelsonTool(keelson))
	if err != nil {
		return nil, err
	}
	defer r.close()
	operator, err := startOperator(r.cluster, keelson, r.home)
	if err != nil {
		return nil, err
	}
	defer operator.stop()
	if s.stuck > 0 {
		if err := r.getStuck(ctx, operator, s.stuck); err != nil {
			return nil, err
		}
	}
	used, err := operator.during(ctx, func(ctx context.Context) error {
		_, err := r.apply(ctx, s.after)
		return err
	})
	s.name = fmt.Sprintf("behind %d stuck,", s.stuck)
	return []result{r.result(s, used)}, err
}

func (r runner) getStuck(ctx context.Context, operator *resident, count int) error {
	dir := filepath.Join(r.home, "stuck")
	releases := independent(count, "stuck")
	for i := range releases {
		releases[i].Name += "-stuck"
	}
	if err := os.CopyFS(dir, chartFiles); err != nil {
		return err
	}
	cmd := r.cluster.Command(r.tool.command[0], "apply", "-f", dir)
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "chart/templates/hook.yaml"), []byte(stuckHook), 0o644), r.tool.declare(dir, releases), cmd.Start()); err != nil {
		return err
	}
	defer cmd.Wait()         //nolint:errcheck // It is killed, and the operator goes on waiting.
	defer cmd.Process.Kill() //nolint:errcheck // It cannot have ended.
	pods := dynamic.NewForConfigOrDie(asBench(r.cluster.Config)).Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(namespace)
	_, err := operator.during(ctx, func(ctx context.Context) error {
		return awaitEach(ctx, pods, count, func(pod *unstructured.Unstructured) bool {
			phase, _, _ := unstructured.NestedString(pod.Object, "status", "phase")
			return phase == string(corev1.PodRunning)
		})
	})
	time.Sleep(2 * health.Patience) // Each has then said why it waits.
	return err
}
