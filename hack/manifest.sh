#!/usr/bin/env bash
# Usage: manifest.sh CHART [HELM_FLAG...]
# Prints the chart with its default values as one manifest, for kubectl apply.
set -euo pipefail

cat <<EOF
apiVersion: v1
kind: Namespace
metadata:
  name: cmp-issuer-system
EOF
helm template cmp-issuer "$@" --namespace cmp-issuer-system --kube-version 1.30.0
