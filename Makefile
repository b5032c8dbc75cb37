# `make help` lists the targets. Programs are fetched into .tools on first use.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := programs
.DELETE_ON_ERROR:

export CGO_ENABLED := 0
export PATH := $(CURDIR)/.tools/bin:$(CURDIR)/.tools/conda/bin:$(PATH)

VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || echo v0.0.0-dev)
IMAGE ?= ghcr.io/cmp-issuer/cmp-issuer
ARCH ?= $(shell go env GOARCH)
LDFLAGS = -s -w -X main.version=$(VERSION)
TESTFLAGS ?=

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build cmp-issuer and kubectl-cmp into bin/
	@hack/progress.sh "Building cmp-issuer" go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

.PHONY: programs
programs: build thirdparty ## Build and fetch all that `go test ./e2e/...` needs (the default)

.PHONY: thirdparty
thirdparty: .tools/bin/thirdparty .tools/charts/cert-manager/Chart.yaml
	@hack/tools.sh kube-apiserver kube-controller-manager kubectl helm openssl

.tools/bin/thirdparty: go.mod $(wildcard e2e/cmd/thirdparty/*.go)
	@hack/progress.sh "Building etcd, cert-manager and Helm (minutes, the first time)" \
		go build -ldflags '-s -w' -o $@ ./e2e/cmd/thirdparty
	@touch $@

.tools/charts/cert-manager/Chart.yaml: go.mod | .tools/bin/thirdparty
	@rm -rf $(@D) && mkdir -p $(@D)
	@cp -R "$$(go list -m -f '{{.Dir}}' github.com/cert-manager/cert-manager)"/deploy/charts/cert-manager/* $(@D)
	@chmod -R u+w $(@D)

.PHONY: bin/sandbox
bin/sandbox:
	@hack/progress.sh "Building the sandbox" go build -ldflags '-s -w' -o $@ ./e2e/cmd/sandbox

.PHONY: demo
demo: programs bin/sandbox ## Issue and renew a certificate in a throwaway sandbox
	@bin/sandbox demo

.PHONY: sandbox
sandbox: programs bin/sandbox ## Start a local cluster with cert-manager, the chart and a test CA
	@bin/sandbox up

.PHONY: sandbox-down
sandbox-down: bin/sandbox ## Stop that cluster
	@bin/sandbox down

.PHONY: test
test: test-unit test-e2e ## Run the unit and end-to-end suites

.PHONY: test-tools
test-tools:
	@hack/tools.sh helm openssl promtool

test-unit test-e2e: export OPENSSL ?= $(shell PATH='$(PATH)' command -v openssl)

.PHONY: test-unit
test-unit: test-tools ## Run the unit tests
	go test $(TESTFLAGS) $$(go list ./... | grep -v /e2e)

.PHONY: test-e2e
test-e2e: programs test-tools ## Run the end-to-end suites, one sandbox at a time
	go test -count=1 -p 1 -timeout 60m $(TESTFLAGS) $$(go list ./e2e/... | grep -v /e2e/cluster)

.PHONY: bench
bench: programs ## Run the benchmarks in a sandbox
	go run ./e2e/bench $(BENCHFLAGS)

.PHONY: lint
lint: ## Run go vet and golangci-lint
	@hack/tools.sh golangci-lint
	go vet ./...
	golangci-lint run ./...

.PHONY: generate
generate: ## Regenerate all that comes from the Go types and their markers
	@hack/tools.sh controller-gen
	hack/generate.sh

.PHONY: verify
verify: ## Fail if generated files or go.mod are out of date
	go mod tidy -diff
	hack/unchanged-by.sh $(MAKE) generate

.PHONY: image
image: ## Build the image into dist/image.tar, without Docker
	GOOS=linux GOARCH=$(ARCH) go build -ldflags '$(LDFLAGS)' -o dist/linux-$(ARCH)/ ./cmd/cmp-issuer
	go run ./hack/image -tag $(IMAGE):$(VERSION) -output dist/image.tar $(ARCH)=dist/linux-$(ARCH)/cmp-issuer

.PHONY: chart
chart: ## Package the chart into dist/
	@hack/tools.sh helm
	helm package charts/cmp-issuer --version $(VERSION:v%=%) --app-version $(VERSION) --destination dist

.PHONY: clean
clean: ## Remove what was built, keeping the fetched programs
	rm -rf bin dist
