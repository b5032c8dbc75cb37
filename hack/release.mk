# The targets that package, test and publish a release. The Makefile includes this file.

IMAGE ?= ghcr.io/cmp-issuer/cmp-issuer
CHART_REPOSITORY ?= oci://ghcr.io/cmp-issuer/charts
DOWNLOAD_URL ?= https://github.com/cmp-issuer/cmp-issuer/releases/download/$(VERSION)
PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64
ARCH ?= $(shell GOTOOLCHAIN=local go env GOARCH)
# The time in the plugin archives and the SBOMs.
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || echo 0)
# The release from which the cluster suite upgrades.
PREVIOUS_COMMIT = b849d1a
PREVIOUS_IMAGE = $(IMAGE):v0.1.0

CHART = dist/cmp-issuer-$(VERSION:v%=%).tgz
IMAGE_ARCHES = $(patsubst linux-%,%,$(filter linux-%,$(PLATFORMS)))
IMAGE_BINARIES = $(foreach arch,$(IMAGE_ARCHES),$(arch)=dist/linux-$(arch)/cmp-issuer)
RELEASE_ENV = $(foreach name,VERSION IMAGE IMAGE_BINARIES CHART CHART_REPOSITORY DOWNLOAD_URL LDFLAGS SOURCE_DATE_EPOCH,$(name)='$($(name))')

.PHONY: FORCE
dist/linux-%/cmp-issuer: FORCE
	GOOS=linux GOARCH=$* go build -buildvcs=false -ldflags '$(LDFLAGS)' -o $@ ./cmd/cmp-issuer

.PHONY: image
image: dist/linux-$(ARCH)/cmp-issuer ## Build the image into dist/image.tar, without Docker
	go run ./hack/image -tag $(IMAGE):$(VERSION) -output dist/image.tar $(ARCH)=$<

.PHONY: chart
chart: ## Package the chart into dist/, with IMAGE as its default image
	@hack/tools.sh helm
	@rm -rf dist/chart && mkdir -p dist && cp -R charts/cmp-issuer dist/chart
	sed 's|^  repository: .*|  repository: $(IMAGE)|' charts/cmp-issuer/values.yaml >dist/chart/values.yaml
	@# Helm copies each file's time into the archive. Of touch's options, only -t is the same everywhere.
	@TZ=UTC find dist/chart -exec touch -t 200001010000 {} +
	helm package dist/chart --version $(VERSION:v%=%) --app-version $(VERSION) --destination dist

.PHONY: plugins
plugins: ## Build kubectl-cmp for each of PLATFORMS, and its krew manifest, into dist/plugins
	$(RELEASE_ENV) hack/plugins.sh dist/plugins $(PLATFORMS)

.PHONY: release
release: $(IMAGE_ARCHES:%=dist/linux-%/cmp-issuer) chart plugins ## Build a release's files into dist/release
	@hack/tools.sh syft
	$(RELEASE_ENV) hack/release.sh $(PLATFORMS)

.PHONY: publish
publish: release ## Push the image and the chart, and sign them and the checksums
	@hack/tools.sh cosign
	$(RELEASE_ENV) hack/publish.sh

.PHONY: test-release
test-release: ## Build a release twice for this platform, publish it on loopback, and verify it
	@hack/tools.sh helm syft cosign
	go test -count=1 -timeout 30m ./e2e/release -release

.PHONY: e2e-cluster
e2e-cluster: image chart thirdparty bin/sandbox ## Test the image and the packaged chart on the cluster in KUBECONFIG
	hack/manifest.sh $(CHART) >dist/cmp-issuer.yaml
	hack/previous-release.sh $(PREVIOUS_COMMIT) $(PREVIOUS_IMAGE) $(ARCH)
	go test -c -o bin/cluster.test ./e2e/cluster
	$(if $(LOAD_IMAGE),for image in dist/image.tar dist/previous/image.tar; do $(CLUSTER_EXEC) $(LOAD_IMAGE) $$image; done)
	$(CLUSTER_EXEC) bin/cluster.test -test.v -test.timeout 40m -chart $(CHART) -manifest dist/cmp-issuer.yaml -ca-host '$(CA_HOST)' \
		-previous-chart dist/previous/charts/cmp-issuer -previous-image $(PREVIOUS_IMAGE) $(CLUSTERFLAGS)
