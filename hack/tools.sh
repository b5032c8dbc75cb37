#!/usr/bin/env bash
# Usage: tools.sh PROGRAM...
# Fetches each missing program into .tools: from conda-forge where micromamba is installed,
# otherwise from its project's own releases, checked against the published SHA-256.
# With KUBERNETES_VERSION set, they go into a folder of that version's own.
set -euo pipefail
cd "$(dirname "$0")/.."

kubernetes=${KUBERNETES_VERSION:-1.34.3}
helm=4.2.0
openssl=3.6.5
golangci_lint=2.15.0
prometheus=3.5.0
actionlint=1.7.12
cosign=3.0.4
syft=1.44.0
controller_gen=0.23.0

tools=$PWD/.tools${KUBERNETES_VERSION:+/kubernetes-$KUBERNETES_VERSION}
bin=$tools/bin
conda=$tools/conda
os=$(go env GOHOSTOS)
arch=$(go env GOHOSTARCH)

die() {
  echo "tools.sh: $*" >&2
  exit 1
}

conda_package() {
  case $1 in
    kube-*) echo "kubernetes-server=$kubernetes" ;;
    kubectl) echo "kubernetes-client=$kubernetes" ;;
    helm) echo "kubernetes-helm=$helm" ;;
    openssl) echo "openssl=$openssl" ;;
    actionlint) echo "actionlint=$actionlint" ;;
    cosign) echo "cosign=$cosign" ;;
    syft) echo "syft=$syft" ;;
    *) die "unknown program $1" ;;
  esac
}

# download PROGRAM URL CHECKSUMS_URL [PATH_IN_ARCHIVE]
download() (
  program=$1 url=$2 checksums=$3 member=${4:-} file=${2##*/}
  echo "Fetching $url" >&2
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  curl --fail --silent --show-error --location --retry 3 --output "$file" "$url" --output checksums "$checksums"
  expected=$(awk -v file="$file" 'NF == 1 || $2 == file {print $1}' checksums)
  actual=$(openssl dgst -sha256 -r "$file" | cut -d ' ' -f 1)
  [ "$actual" = "$expected" ] || die "$url has SHA-256 $actual, but $checksums says '$expected'"
  [ -z "$member" ] || tar -xzf "$file" "$member"
  install -m 755 "${member:-$file}" "$bin/$program"
)

from_release() {
  local url name
  case $1 in
    kube-* | kubectl)
      [ "$os" = linux ] || [ "$1" = kubectl ] || die "Kubernetes releases $1 for Linux only: install micromamba"
      url=https://dl.k8s.io/release/v$kubernetes/bin/$os/$arch/$1
      download "$1" "$url" "$url.sha256"
      ;;
    helm)
      url=https://get.helm.sh/helm-v$helm-$os-$arch.tar.gz
      download helm "$url" "$url.sha256sum" "$os-$arch/helm"
      ;;
    promtool | prometheus)
      url=https://github.com/prometheus/prometheus/releases/download/v$prometheus name=prometheus-$prometheus.$os-$arch
      download "$1" "$url/$name.tar.gz" "$url/sha256sums.txt" "$name/$1"
      ;;
    actionlint)
      url=https://github.com/rhysd/actionlint/releases/download/v$actionlint name=actionlint_$actionlint
      download "$1" "$url/${name}_${os}_$arch.tar.gz" "$url/${name}_checksums.txt" "$1"
      ;;
    cosign)
      url=https://github.com/sigstore/cosign/releases/download/v$cosign
      download "$1" "$url/cosign-$os-$arch" "$url/cosign_checksums.txt"
      ;;
    syft)
      url=https://github.com/anchore/syft/releases/download/v$syft name=syft_$syft
      download "$1" "$url/${name}_${os}_$arch.tar.gz" "$url/${name}_checksums.txt" "$1"
      ;;
    openssl) command -v openssl >/dev/null || die "install OpenSSL, or micromamba" ;;
    *) die "unknown program $1" ;;
  esac
}

# from_debian PROGRAM PACKAGE unpacks one program, which needs no root.
from_debian() (
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  cd "$scratch"
  apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$2"
  dpkg -x ./*.deb .
  install -m 755 "usr/bin/$1" "$bin/$1"
)

mkdir -p "$bin"
packages=()
for program; do
  if [ -x "$bin/$program" ] || [ -x "$conda/bin/$program" ]; then
    continue
  elif [ "$program" = controller-gen ]; then
    GOBIN=$bin hack/progress.sh "Building controller-gen" \
      go install "sigs.k8s.io/controller-tools/cmd/controller-gen@v$controller_gen"
  elif [ "$program" = golangci-lint ]; then # it reads no Go that is newer than the one that built it
    GOBIN=$bin hack/progress.sh "Building golangci-lint" \
      go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci_lint"
  elif [ "$program" = promtool ]; then # conda-forge's prometheus leaves it out
    # Newer Debian releases give it a package of its own.
    package=$(apt-cache search --names-only '^prom(tool|etheus)$' 2>/dev/null | sort | awk 'END {print $1}' || true)
    if [ -n "$package" ]; then from_debian promtool "$package"; else from_release promtool; fi
  elif [ "$program" = prometheus ]; then # conda-forge's is older than Debian's
    if apt-cache show prometheus &>/dev/null; then from_debian prometheus prometheus; else from_release prometheus; fi
  elif command -v micromamba >/dev/null; then
    package=$(conda_package "$program")
    [[ ${packages[*]:-} == *"$package"* ]] || packages+=("$package")
  else
    from_release "$program"
  fi
done

if ((${#packages[@]})); then
  verb=create
  [ ! -d "$conda/conda-meta" ] || verb=install
  hack/progress.sh "Fetching ${packages[*]}" \
    micromamba "$verb" --quiet --yes --prefix "$conda" --override-channels --channel conda-forge "${packages[@]}"
fi
