// Package pinned keeps modules in go.mod until their users are written.
package pinned

import (
	_ "github.com/fluxcd/pkg/apis/event/v1beta1"
	_ "github.com/fluxcd/pkg/auth/utils"
	_ "github.com/fluxcd/pkg/cache"
	_ "github.com/getsops/sops/v3/aes"
	_ "github.com/getsops/sops/v3/azkv"
	_ "github.com/getsops/sops/v3/gcpkms"
	_ "github.com/getsops/sops/v3/hcvault"
	_ "github.com/getsops/sops/v3/keyservice"
	_ "github.com/getsops/sops/v3/kms"
	_ "github.com/getsops/sops/v3/stores/dotenv"
	_ "github.com/getsops/sops/v3/stores/ini"
	_ "github.com/getsops/sops/v3/stores/json"
	_ "github.com/getsops/sops/v3/stores/yaml"
	_ "github.com/nicholas-fedor/shoutrrr"
	_ "github.com/sigstore/sigstore-go/pkg/bundle"
	_ "github.com/sigstore/sigstore-go/pkg/root"
	_ "github.com/sigstore/sigstore-go/pkg/testing/ca"
	_ "github.com/sigstore/sigstore-go/pkg/tuf"
	_ "github.com/sigstore/sigstore-go/pkg/verify"
)
