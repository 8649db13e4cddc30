package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/keelson-dev/keelson/internal/manifest"
)

const (
	// floorCommand makes this program act as the floor.
	floorCommand = "floor"
	floorFile    = "releases.json"
	floorWorkers = 16
)

// floorRecord stands in for Helm's release record.
const floorRecord = `
---
apiVersion: v1
kind: Secret
metadata: {name: "record-{{ .Release.Name }}", labels: {owner: helm, status: deployed, name: "{{ .Release.Name }}"}}
stringData: {release: {{ .Values.message | quote }}}`

// runFloor does the least that any tool must: it applies each release's objects and one Secret, and
// waits for the Deployments. It has no Helm, keeps no history and checks nothing.
func runFloor(ctx context.Context) error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	var releases []release
	text, readErr := os.ReadFile(floorFile)
	template, templateErr := chartFiles.ReadFile("chart/templates/app.yaml")
	if err := errors.Join(readErr, templateErr, json.Unmarshal(text, &releases)); err != nil {
		return err
	}
	client, typed := dynamic.NewForConfigOrDie(unthrottled(config)), kubernetes.NewForConfigOrDie(unthrottled(config))
	workers, generations := errgroup.Group{}, map[string]*int64{}
	workers.SetLimit(floorWorkers)
	finish := func() error {
		if err := workers.Wait(); err != nil {
			return err
		}
		return awaitDeployments(ctx, typed, generations)
	}
	for _, r := range releases {
		if r.Needs != "" {
			if err := finish(); err != nil {
				return err
			}
		}
		generation := new(int64)
		generations[r.Name] = generation
		workers.Go(func() error {
			rendered := strings.NewReplacer("{{ .Release.Name }}", r.Name, "{{ .Values.message | quote }}", r.Message).Replace(string(template) + floorRecord)
			objects, problems := manifest.Parse(r.Name+".yaml", []byte(rendered))
			for _, o := range objects {
				resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
				applied, err := client.Resource(resource).Namespace(namespace).Apply(ctx, o.GetName(), o.Unstructured, metav1.ApplyOptions{FieldManager: "floor"})
				if err != nil {
					return err
				} else if o.GetKind() == "Deployment" {
					*generation = applied.GetGeneration()
				}
			}
			return problems.Err()
		})
	}
	return finish()
}

// awaitDeployments empties generations, as the controller catches up with each.
func awaitDeployments(ctx context.Context, client kubernetes.Interface, generations map[string]*int64) error {
	changes, err := client.AppsV1().Deployments(namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	if err != nil {
		return err
	}
	defer changes.Stop()
	for change := range changes.ResultChan() {
		if d, ok := change.Object.(*appsv1.Deployment); ok && generations[d.Name] != nil && d.Status.ObservedGeneration >= *generations[d.Name] {
			delete(generations, d.Name)
		}
		if len(generations) == 0 {
			return nil
		}
	}
	return fmt.Errorf("the watch ended with %d Deployments to go", len(generations))
}
