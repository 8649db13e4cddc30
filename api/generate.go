// Package api is the root of the Kubernetes APIs that Keelson serves. Each group has a package of
// types; `go generate` derives their deep copies, and the CRDs in package crds.
package api

//go:generate go tool -modfile=../tools/go.mod controller-gen object crd paths=./... output:crd:dir=crds
//go:generate go run -C ../tools ./owndocs ../api ../api/crds
//go:generate go run -C ../tools ./crdrevisions ../api/crds
