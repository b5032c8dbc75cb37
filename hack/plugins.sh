#!/usr/bin/env bash
# Usage: plugins.sh FOLDER LDFLAGS
# Builds one archive of kubectl-cmp for each platform, and their checksums.
set -euo pipefail

out=$1
rm -rf "$out"
mkdir -p "$out"
for platform in linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64; do
  GOOS=${platform%-*} GOARCH=${platform#*-} go build -ldflags "$2" -o "$out/$platform/" ./cmd/kubectl-cmp
  cp LICENSE "$out/$platform"
  (cd "$out/$platform" && tar -czf "../kubectl-cmp-$platform.tar.gz" -- *)
  rm -r "${out:?}/$platform"
done
cd "$out"
sha256sum -- *.tar.gz >checksums.txt
