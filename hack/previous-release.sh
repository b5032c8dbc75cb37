#!/usr/bin/env bash
# Usage: previous-release.sh COMMIT IMAGE:TAG ARCH
# Puts the chart and the image of a former release in dist/previous, for the test of helm upgrade.
set -euo pipefail

commit=$1 image=$2 arch=$3 out=dist/previous
program=$(bin/sandbox build "$commit")
rm -rf "$out"
mkdir -p "$out"
git archive "$commit" charts/cmp-issuer | tar -x -C "$out"
go run ./hack/image -tag "$image" -output "$out/image.tar" "$arch=$program"
