//go:build unix

package kustomization_test

import (
	"fmt"
	"syscall"
	"testing"
)

// The operator learns of the deletion and of the new object at once, so it never finds the name unused.
func TestANamesakeDoesNotInheritAnInventory(t *testing.T) {
	w := newWorld(t)
	operator := w.Operator()
	var orphans []string
	for i := range 20 {
		orphans = append(orphans, configMap(fmt.Sprint("orphan-", i), "1"))
	}
	w.begin(files{"app/all.yaml": stream(orphans...), "next/all.yaml": configMap("next", "1")}, kustomization("app"))
	w.awaitReady("app")

	operator.Signal(syscall.SIGSTOP)
	w.ks("app").Patch(`{"metadata": {"finalizers": null}}`)
	w.ks("app").Delete()
	w.Create(kustomization("app", "path: ./next"))
	operator.Signal(syscall.SIGCONT)

	w.awaitReady("app")
	w.ks("app").Await(inventory, w.Expand("NAMESPACE_next__ConfigMap"))
	w.config("orphan-0").Expect(value, "1")
}
