#!/usr/bin/env bash
# Usage: release.sh PLATFORM...
# Gathers a release's files in dist/release, from what `make release` has built. The same commit gives the same bytes.
set -euo pipefail
export LC_ALL=C

out=dist/release
rm -rf "$out"
mkdir -p "$out"
cp "$CHART" dist/plugins/* "$out"

# The image's digest is known before it is pushed, so the signed checksums cover the image too.
read -ra binaries <<<"$IMAGE_BINARIES"
digest=$(go run ./hack/image -digest -tag "$IMAGE:$VERSION" "${binaries[@]}")
echo "$IMAGE:$VERSION@$digest" >"$out/image.txt"
hack/manifest.sh "$CHART" --set "image.digest=$digest" >"$out/cmp-issuer.yaml"

# syft stamps each document with the time and a random ID, which are replaced.
created=$(date --utc --date "@$SOURCE_DATE_EPOCH" +%FT%TZ)
for platform; do
  for binary in "dist/$platform"/*; do
    program=$(basename "$binary" .exe)
    sbom=$program-$platform.spdx.json
    SYFT_CHECK_FOR_APP_UPDATE=false SYFT_FORMAT_PRETTY=true SYFT_GOLANG_SEARCH_LOCAL_MOD_CACHE_LICENSES=true \
      syft scan --quiet "file:$binary" --source-name "$program" --source-version "$VERSION" --output spdx-json |
      sed -e "s|\"created\": \"[^\"]*\"|\"created\": \"$created\"|" \
        -e "s|\"documentNamespace\": \"[^\"]*\"|\"documentNamespace\": \"$DOWNLOAD_URL/$sbom\"|" >"$out/$sbom"
  done
done

(cd "$out" && sha256sum -- *) >dist/checksums.txt
mv dist/checksums.txt "$out"
