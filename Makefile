export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
COMMIT ?= $(shell git rev-parse HEAD 2>/dev/null)
GOLANGCI_LINT_VERSION := 2.12.2

# Programs from conda-forge are installed here. Those already on PATH are used as they are.
TOOLS ?= $(CURDIR)/bin/tools
export PATH := $(PATH):$(TOOLS)/bin

# $(call provide,PROGRAM,PACKAGE) installs a missing program from conda-forge, where micromamba is present.
provide = command -v $(1) >/dev/null || ! command -v micromamba >/dev/null || \
	micromamba $$(test -d "$(TOOLS)/conda-meta" && echo install || echo create) \
	--yes --quiet --prefix "$(TOOLS)" --override-channels --channel conda-forge $(2)

# $(call provide-as,NAME,PROGRAM,PACKAGE) does the same under another name and in a prefix of its own,
# for a second version of a program.
provide-as = command -v $(1) >/dev/null || ! command -v micromamba >/dev/null || { \
	micromamba create --yes --quiet --prefix "$(TOOLS)-$(1)" --override-channels --channel conda-forge $(3) && \
	mkdir -p "$(TOOLS)/bin" "$(TOOLS)/conda-meta" && ln -sf "$(TOOLS)-$(1)/bin/$(2)" "$(TOOLS)/bin/$(1)"; }

# The name of the image. With PUSH=1 it goes to that registry, and otherwise to archives in dist/.
IMAGE ?= keelson:$(VERSION)

.PHONY: build demo short test race e2e chaos model differential fuzz lint generate bench image dist release helm-tools node-tools source-tools workflow-tools

build:
	go build -ldflags "-X github.com/keelson-dev/keelson/internal/version.release=$(VERSION)" -o bin/keelson ./cmd/keelson

demo: build
	bin/keelson sandbox -- sh -c 'bin/keelson apply -f examples/addons && bin/keelson status'

# PACKAGES narrows short, test and race, as in: make race PACKAGES=./internal/engine/...
PACKAGES ?= ./...

# The tests that need no cluster.
short:
	go test -short $(PACKAGES)

# The first sandbox provisions its programs, which can take longer than a test may.
test: build
	bin/keelson sandbox -- true
	go test -timeout 30m $(PACKAGES)

# The race detector needs a C compiler.
race: build
	bin/keelson sandbox -- true
	CGO_ENABLED=1 go test -race -count 1 -timeout 30m $(PACKAGES)

# Needs root, and the Debian packages that .ci/run installs. The tests mostly wait, so all clusters run at once.
e2e: build node-tools helm-tools
	go test -tags e2e -count 1 -timeout 25m -p 1 -parallel 4 $$(grep -rl --include '*_test.go' '^//go:build.*e2e' . | xargs -n 1 dirname | sort -u)

chaos: model
	go test -count 1 -timeout 3h -v ./chaos -all

HISTORIES ?= 500
model: build
	bin/keelson sandbox -- true
	go test -count 1 -timeout 3h -v ./chaos/model -histories $(HISTORIES)

PAIRS ?= 300
differential: build helm-tools
	bin/keelson sandbox -- true
	go test -count 1 -timeout 3h -v ./differential -pairs $(PAIRS)

FUZZTIME ?= 30s
fuzz:
	@grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) "$$(dirname "$$file")" || exit 1; done

# The linter's cache holds absolute paths, so checkouts that share one get each other's findings.
lint: export GOLANGCI_LINT_CACHE ?= $(CURDIR)/bin/lint-cache
lint:
	go vet -tags e2e ./...
	@$(call provide,golangci-lint,golangci-lint=$(GOLANGCI_LINT_VERSION))
	@if command -v golangci-lint >/dev/null; then golangci-lint run --build-tags e2e ./...; \
	else go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_LINT_VERSION) run --build-tags e2e ./...; fi

generate:
	go generate ./...

# Flags go in BENCH, as in: make bench BENCH='-size 20 -tools keelson'
bench: build helm-tools
	go run ./bench $(BENCH)

# PLATFORMS narrows image, dist and release, as in: make image PLATFORMS=linux/amd64
packaging = go run ./packaging $@ -version "$(VERSION)" -commit "$(COMMIT)" $(if $(PLATFORMS),-platforms "$(PLATFORMS)")
push = $(if $(filter-out 0 false no,$(PUSH)),-push)

image:
	$(packaging) -tag "$(IMAGE)" $(push)

dist:
	$(packaging)

# Writes archives, SBOMs, the image, the chart and checksums to dist/. The commands and the chart default to the image
# REGISTRY/keelson. PUSH=1 also sends that image, its SBOMs and the chart to REGISTRY.
release:
	$(packaging) -registry "$(REGISTRY)" $(push)

node-tools:
	@$(call provide,etcd,etcd)
	@$(call provide,kubelet,kubernetes-node=1.34)
	@$(call provide,kube-apiserver,kubernetes-server=1.34)

# The programs that tests and benchmarks compare Keelson with, when they are on PATH.
helm-tools:
	@$(call provide,helm,kubernetes-helm=4)
	@$(call provide-as,helm3,helm,kubernetes-helm=3.19)
	@$(call provide,helmfile,helmfile=1)
	@$(call provide,kubectl,kubernetes-client=1.34)

# The servers and the makers of artifacts that the tests of sources run, when they are on PATH.
# Gitea has a prefix of its own, since its package brings a git.
source-tools: helm-tools
	@$(call provide-as,gitea,gitea,gitea=1.25)
	@$(call provide,oras,oras=1)
	@$(call provide,cosign,cosign=3)
	@$(call provide-as,cosign2,cosign,cosign=2)
	@$(call provide,sops,go-sops=3)
	@$(call provide,vault,vault=2)
	@$(call provide,kustomize,kustomize=5.8)

# The programs that the tests of examples/ci run, when they are on PATH. actionlint checks scripts with shellcheck.
workflow-tools:
	@$(call provide,actionlint,actionlint=1.7)
	@$(call provide,shellcheck,shellcheck)
	@$(call provide,jq,jq=1)
	@$(call provide,curl,curl)
