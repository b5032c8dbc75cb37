name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      # The upgrade tests build the latest release from its commit.
      - uses: actions/checkout@v5
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: actions/setup-go@v6
        with: {go-version: "1.27"}
      # The interoperability tests need a newer OpenSSL than the runner has.
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - name: Let tests give OpenSSL's server a network namespace
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install Apache, which tests put in front of the CA
        run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends apache2-bin
      # Captured messages and sample hierarchies are not in the repository. Their tests skip unless CI is set.
      - run: env -u CI make --keep-going verify lint test test-release

  cluster:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      # The upgrade tests build the latest release from its commit.
      - uses: actions/checkout@v5
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: actions/setup-go@v6
        with: {go-version: "1.27"}
      - uses: helm/kind-action@v1
        with: {cluster_name: kind}
      - name: Install cert-manager
        run: |
          version=$(go list -m -f '{{.Version}}' github.com/cert-manager/cert-manager)
          helm install cert-manager oci://quay.io/jetstack/charts/cert-manager --version "$version" \
            --namespace cert-manager --create-namespace --set crds.enabled=true --wait
      - name: Test with real pods
        run: |
          host=$(docker inspect kind-control-plane --format '{{.NetworkSettings.Networks.kind.Gateway}}')
          make e2e-cluster LOAD_IMAGE="kind load image-archive" CA_HOST="$host"

  publish:
    if: github.ref_type == 'tag'
    needs: [test, cluster]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
      id-token: write # cosign signs under this workflow's identity
    env:
      VERSION: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-go@v6
        with: {go-version: "1.27", cache: false}
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: make publish
      - name: Create the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$VERSION" --verify-tag --generate-notes dist/release/*
