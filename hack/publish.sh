#!/usr/bin/env bash
# Pushes the image and the chart of dist/release, and signs both and the checksums. `make publish` sets the variables.
# With COSIGN_KEY nothing but the registry is contacted. Without it, cosign signs under the caller's OIDC identity,
# and records that in Sigstore's public transparency log.
set -euo pipefail

out=dist/release
signing=(--yes)
[ -z "${COSIGN_KEY:-}" ] || signing+=(--key "$COSIGN_KEY" --use-signing-config=false --tlog-upload=false)

read -ra binaries <<<"$IMAGE_BINARIES"
go run ./hack/image -tag "$IMAGE:$VERSION" "${binaries[@]}"
cosign sign "${signing[@]}" "$(<"$out/image.txt")"

read -ra flags <<<"${PUSHFLAGS:-}"
if ! pushed=$(helm push "$CHART" "$CHART_REPOSITORY" "${flags[@]}" 2>&1); then
  echo "$pushed" >&2
  exit 1
fi
chart_digest=$(sed -n 's/^Digest: //p' <<<"$pushed")
cosign sign "${signing[@]}" "${CHART_REPOSITORY#oci://}/cmp-issuer@$chart_digest"

cosign sign-blob "${signing[@]}" --bundle "$out/checksums.txt.sigstore.json" "$out/checksums.txt"
