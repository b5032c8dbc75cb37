#!/usr/bin/env bash
# Usage: plugins.sh FOLDER PLATFORM...
# Builds an archive of kubectl-cmp for each platform, and the krew manifest that lists them.
# `make plugins` sets VERSION, LDFLAGS, SOURCE_DATE_EPOCH and DOWNLOAD_URL. It needs GNU tar.
set -euo pipefail

out=$1
shift
rm -rf "$out"
mkdir -p "$out"

cat >"$out/cmp.yaml" <<EOF
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: cmp
spec:
  version: $VERSION
  homepage: https://github.com/cmp-issuer/cmp-issuer
  shortDescription: Check and explain cmp-issuer's certificates
  description: |
    Checks an issuer against its CA, explains a certificate's lifetime and
    revokes certificates, on clusters that run cmp-issuer.
  platforms:
EOF

for platform; do
  os=${platform%-*} arch=${platform#*-} archive=kubectl-cmp-$platform.tar.gz program=kubectl-cmp
  [ "$os" != windows ] || program+=.exe
  GOOS=$os GOARCH=$arch go build -buildvcs=false -ldflags "$LDFLAGS" -o "dist/$platform/$program" ./cmd/kubectl-cmp
  tar --create --format=ustar --mtime="@$SOURCE_DATE_EPOCH" --owner=0 --group=0 --numeric-owner --mode=u=rwX,go=rX \
    LICENSE --directory "dist/$platform" "$program" | gzip --no-name >"$out/$archive"
  cat >>"$out/cmp.yaml" <<EOF
    - selector:
        matchLabels: {os: $os, arch: $arch}
      uri: $DOWNLOAD_URL/$archive
      sha256: "$(sha256sum <"$out/$archive" | cut -c 1-64)"
      bin: $program
EOF
done
