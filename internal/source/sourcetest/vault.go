package sourcetest

import (
	"os/exec"
	"time"
)

// VaultRootToken may do anything in the server of StartVault.
const VaultRootToken = "root-token"

// StartVault runs Vault in memory, with its transit engine and the named keys, and returns its address. The programs
// then have its root token.
func (p *Programs) StartVault(keys ...string) string {
	p.t.Helper()
	listen := freeAddresses(p.t, 1)[0]
	address := "http://" + listen
	p.Env = append(p.Env, "VAULT_ADDR="+address, "VAULT_TOKEN="+VaultRootToken)
	cmd := exec.CommandContext(p.t.Context(), "vault", "server", "-dev", "-dev-no-store-token", "-dev-root-token-id="+VaultRootToken, "-dev-listen-address="+listen)
	cmd.Dir, cmd.Env = p.Dir, p.Env
	p.serve(cmd, listen)
	// It listens before it has its root token.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if _, err := p.Try("vault", "secrets", "enable", "transit"); err == nil {
			break
		} else if time.Now().After(deadline) {
			p.t.Fatal(err)
		}
	}
	for _, key := range keys {
		p.Run("vault", "write", "-force", "transit/keys/"+key)
	}
	return address
}
