package main

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// verify checks that Helm's records call each release deployed, that its objects have the new value, and that its
// Deployment's controller has caught up, which is all that readiness means with no replicas.
func verify(ctx context.Context, config *rest.Config, releases []release) error {
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	records, recordsErr := client.CoreV1().Secrets(namespace).List(ctx, metav1.ListOptions{LabelSelector: "owner=helm,status=deployed"})
	configMaps, configMapsErr := client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{})
	deployments, deploymentsErr := client.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{})
	if err := errors.Join(recordsErr, configMapsErr, deploymentsErr); err != nil {
		return err
	}

	type state struct {
		DeployedRevisions     int
		ConfigMap, Deployment string
		Ready                 bool
	}
	live := map[string]state{}
	update := func(name string, change func(*state)) {
		s := live[name]
		change(&s)
		live[name] = s
	}
	for _, record := range records.Items {
		update(record.Labels["name"], func(s *state) { s.DeployedRevisions++ })
	}
	for _, configMap := range configMaps.Items {
		update(configMap.Name, func(s *state) { s.ConfigMap = configMap.Data["message"] })
	}
	for _, d := range deployments.Items {
		update(d.Name, func(s *state) {
			s.Deployment, s.Ready = d.Spec.Template.Annotations["message"], d.Status.ObservedGeneration == d.Generation
		})
	}
	for _, r := range releases {
		if want := (state{1, r.Message, r.Message, true}); live[r.Name] != want {
			return fmt.Errorf("release %s is %+v, want %+v", r.Name, live[r.Name], want)
		}
	}
	return nil
}
