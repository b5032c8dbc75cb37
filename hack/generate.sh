#!/usr/bin/env bash
# Regenerates all that comes from the Go types and their markers: deep copies, the manifests in
# config/, the chart's copy of those, which its templates read, and the API reference.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/.tools/bin:$PATH

out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

controller-gen object crd paths=./apis/... output:crd:dir="$out/crd"
controller-gen rbac:roleName=cmp-issuer-controller,fileName=controller.yaml paths=./controllers output:rbac:dir="$out/rbac"
controller-gen rbac:roleName=cmp-issuer-webhook,fileName=webhook.yaml webhook paths=./webhooks \
  output:rbac:dir="$out/rbac" output:webhook:dir="$out/webhook"
controller-gen rbac:roleName=cmp-issuer-binder,fileName=binder.yaml paths=./webhooks/access output:rbac:dir="$out/rbac"

for target in config charts/cmp-issuer/generated; do
  rm -rf "${target:?}"/{crd,rbac,webhook}
  mkdir -p "$target"
  cp -R "$out"/* "$target"
done

go run ./hack/apidoc >"$out/api.md"
mv "$out/api.md" docs/api.md
