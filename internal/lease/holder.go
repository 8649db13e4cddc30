package lease

import (
	"crypto/rand"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"

	"github.com/keelson-dev/keelson/internal/object"
)

// The roles in which Keelson holds its lease.
const (
	RoleOperator = "operator"
	RoleCommand  = "command"
)

// Holder identifies a process well enough for another one beside it to tell that it has died.
type Holder struct {
	Role, Host string
	// scope stands for the set of processes among which pid means something.
	scope string
	pid   int
	nonce string
}

// podScope begins the scope of a pod, in which only one Keelson runs at a time.
const podScope = "pod."

// NewHolder identifies this process. In a pod, POD_UID should be set.
func NewHolder(role string) Holder {
	host, _ := os.Hostname()
	// Both are empty outside Linux, where the host name has to do.
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	processes, _ := os.Readlink("/proc/self/ns/pid")
	holder := Holder{
		Role: role, Host: strings.ReplaceAll(host, "_", "-"), pid: os.Getpid(), nonce: rand.Text()[:8],
		scope: object.Digest(host, boot, processes)[len("sha256:"):][:16],
	}
	if pod := os.Getenv("POD_UID"); pod != "" && role == RoleOperator {
		holder.scope = podScope + pod
	}
	return holder
}

// ParseHolder reads a lease's holder identity. One of another form has only a Host.
func ParseHolder(identity string) Holder {
	parts := strings.Split(identity, "_")
	if len(parts) != 5 {
		return Holder{Host: identity}
	}
	pid, _ := strconv.Atoi(parts[3])
	return Holder{Role: parts[0], Host: parts[1], scope: parts[2], pid: pid, nonce: parts[4]}
}

// Identity is what goes in the lease.
func (h Holder) Identity() string {
	return fmt.Sprintf("%s_%s_%s_%d_%s", h.Role, h.Host, h.scope, h.pid, h.nonce)
}

func (h Holder) String() string {
	// The identity comes from the cluster, and ends up on terminals.
	host := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, h.Host)
	switch h.Role {
	case RoleOperator:
		return "the operator on " + host
	case RoleCommand:
		return "a keelson command on " + host
	}
	return host
}

// SameProcess reports whether two holders are sessions of one process.
func (h Holder) SameProcess(other Holder) bool { return h.scope == other.scope && h.pid == other.pid }

// outlives reports whether other is certainly dead.
func (h Holder) outlives(other Holder) bool {
	return h.scope == other.scope && h != other && (strings.HasPrefix(h.scope, podScope) || !processExists(other.pid))
}
