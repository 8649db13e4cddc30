package health

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-dev/keelson/internal/fault"
	"github.com/keelson-dev/keelson/internal/object"
)

func TestAPodsCauseComesFromItsReasons(t *testing.T) {
	container := func(fields string) string { return "containerStatuses: [{name: main, " + fields + "}]" }
	own := object.NewRef(object.Pod, "web", "x")
	crashing := fault.Cause{Type: fault.CrashLoop, Object: own, Detail: "main"}
	for status, want := range map[string]fault.Cause{
		"conditions: [{type: PodScheduled, status: 'False', message: image pull failed}]":                       {Type: fault.Unschedulable},
		container("state: {waiting: {reason: ErrImagePull, message: 401 Unauthorized}}"):                        {Type: fault.ImagePull},
		container("state: {waiting: {reason: CrashLoopBackOff}}"):                                               crashing,
		container("state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {reason: OOMKilled}}"): {Type: fault.OutOfMemory},
		container("state: {terminated: {exitCode: 137, reason: OOMKilled}}"):                                    {Type: fault.OutOfMemory},
		container("state: {terminated: {exitCode: 1}}"):                                                         {Type: fault.ContainerFailed, Object: own, Detail: "main"},
		container("state: {terminated: {exitCode: 1}}, lastState: {terminated: {exitCode: 1}}"):                 crashing,
		container("restartCount: 2, state: {running: {}}, lastState: {terminated: {exitCode: 1}}"):              crashing,
		container("restartCount: 1, state: {running: {}}, lastState: {terminated: {exitCode: 1}}"):              {},
		container("ready: true, restartCount: 9, state: {running: {}}, lastState: {terminated: {exitCode: 1}}"): {},
		container(`state: {waiting: {reason: CreateContainerConfigError, message: 'secret "tls" not found'}}`):  fault.Missing(object.NewRef(object.Secret, "", "tls")),
	} {
		var pod corev1.Pod
		if err := yaml.Unmarshal([]byte("{metadata: {namespace: web, name: x}, spec: {restartPolicy: Always}, status: {"+status+"}}"), &pod); err != nil {
			t.Fatal(err)
		}
		if got := podProblem(&pod); got.cause != want || (got.message == "") != (want == fault.Cause{}) {
			t.Errorf("%s: got %+v, want the cause %+v", status, got, want)
		}
	}
}
