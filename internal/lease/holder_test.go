package lease

import (
	"os"
	"os/exec"
	"testing"
)

func TestOnlyAHolderKnownToBeDeadIsPassedOver(t *testing.T) {
	ended := exec.Command(os.Args[0], "-test.run=^$")
	if err := ended.Run(); err != nil {
		t.Fatal(err)
	}
	self := NewHolder(RoleCommand)
	dead, elsewhere := NewHolder(RoleOperator), NewHolder(RoleOperator)
	dead.pid = ended.Process.Pid
	elsewhere.pid, elsewhere.scope = dead.pid, "another-machine"
	t.Setenv("POD_UID", "pod-1")
	inPod, beforeRestart := NewHolder(RoleOperator), NewHolder(RoleOperator)
	t.Setenv("POD_UID", "pod-2")
	for name, c := range map[string]struct {
		self  Holder
		other string
		want  bool
	}{
		"dead process":          {self, dead.Identity(), true},
		"live process":          {self, NewHolder(RoleCommand).Identity(), false},
		"another machine":       {self, elsewhere.Identity(), false},
		"another program":       {self, "somebody", false},
		"itself":                {inPod, inPod.Identity(), false},
		"its pod's earlier run": {inPod, beforeRestart.Identity(), true},
		"another pod":           {inPod, NewHolder(RoleOperator).Identity(), false},
	} {
		if got := c.self.outlives(ParseHolder(c.other)); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
