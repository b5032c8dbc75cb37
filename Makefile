# `make help` lists the targets. Programs are fetched into .tools on first use.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DELETE_ON_ERROR:

export CGO_ENABLED := 0
export GOTOOLCHAIN := go1.27.3
# Releases need -trimpath to be reproducible. Using it everywhere lets all builds share one cache.
export GOFLAGS := $(sort $(shell GOTOOLCHAIN=local go env GOFLAGS) -trimpath)
export PATH := $(CURDIR)/.tools/bin:$(CURDIR)/.tools/conda/bin:$(PATH)
# Cached findings hold absolute paths, so a shared cache would report another checkout's files.
export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/golangci-lint-cache

VERSION ?= $(shell git describe --tags --match 'v*' --dirty 2>/dev/null || sed -n 's/^appVersion: //p' charts/cmp-issuer/Chart.yaml)
LDFLAGS = -s -w -X main.version=$(VERSION)

.PHONY: all
all: programs test-tools ## Build and fetch all that `go test ./...` needs (the default)

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-14s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

.PHONY: build
build: ## Build cmp-issuer and kubectl-cmp into bin/
	@hack/progress.sh "Building cmp-issuer" go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

.PHONY: programs
programs: build thirdparty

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
	@hack/tools.sh helm openssl promtool prometheus

GO_TEST = OPENSSL=$${OPENSSL:-$$(command -v openssl)} go test

.PHONY: test-unit
test-unit: test-tools ## Run the unit tests
	$(GO_TEST) $(TESTFLAGS) $$(go list ./... | grep -Ev '/(e2e|signer|controllers)')
	$(GO_TEST) -coverpkg=./signer/... -coverprofile=.tools/signer.cover $(TESTFLAGS) ./signer/... ./controllers/...

.PHONY: coverage
coverage: ## Fail unless the last test-unit covered 90% of signer/
	@go tool cover -func=.tools/signer.cover | awk 'END {print "signer/ is covered to " $$NF; exit $$NF + 0 < 90}'

.PHONY: test-race
test-race: programs test-tools ## Run the in-process tests, and e2e/suite's controller, under the race detector
	CGO_ENABLED=1 $(GO_TEST) -race -short $(TESTFLAGS) ./signer/... ./controllers/...
	CGO_ENABLED=1 go build -race -o bin/cmp-issuer-race ./cmd/cmp-issuer
	CMP_ISSUER_PROGRAM=bin/cmp-issuer-race $(GO_TEST) -count=1 -timeout 30m -skip RidesOutAMinute $(TESTFLAGS) ./e2e/suite

.PHONY: test-e2e
test-e2e: programs test-tools ## Run the end-to-end suites
	$(GO_TEST) -count=1 -p 1 -timeout 30m $(TESTFLAGS) $$(go list ./e2e/... | grep -Ev '/e2e/(cluster|resilience|trouble)')
	@# These two spend much of their time waiting.
	$(GO_TEST) -count=1 -p 2 -timeout 30m $(TESTFLAGS) ./e2e/resilience ./e2e/trouble

# The oldest version that the chart accepts.
KUBERNETES ?= 1.30.3

.PHONY: test-kubernetes
test-kubernetes: programs test-tools ## Run the admission and issuance suites on the version in KUBERNETES
	@KUBERNETES_VERSION=$(KUBERNETES) hack/tools.sh kube-apiserver kube-controller-manager
	KUBERNETES_VERSION=$(KUBERNETES) $(GO_TEST) -count=1 -skip Thousand ./e2e/admission
	KUBERNETES_VERSION=$(KUBERNETES) $(GO_TEST) -count=1 -run 'IssuesAndRenews|BothIssuerKinds|Approval' ./e2e/suite

.PHONY: bench
bench: programs ## Run the benchmarks in a sandbox
	go run ./e2e/bench $(BENCHFLAGS)

.PHONY: lint
lint: ## Run go vet, golangci-lint and actionlint
	@hack/tools.sh golangci-lint actionlint
	go vet ./...
	golangci-lint run ./...
	actionlint

.PHONY: generate
generate: ## Regenerate all that comes from the Go types and their markers
	@hack/tools.sh controller-gen
	hack/generate.sh

.PHONY: verify
verify: ## Fail if generated files or go.mod are out of date
	go mod tidy -diff
	hack/unchanged-by.sh $(MAKE) generate

include hack/release.mk

.PHONY: clean
clean: ## Remove what was built, keeping the fetched programs
	rm -rf bin dist
