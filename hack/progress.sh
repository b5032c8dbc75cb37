#!/usr/bin/env bash
# Usage: progress.sh MESSAGE COMMAND...
# Runs a quiet command and, if it takes a while, says so every 15 seconds.
set -euo pipefail

message=$1
shift
echo "$message" >&2
(
  ticks=0
  while sleep 1 2>/dev/null && kill -0 $$ 2>/dev/null; do
    ((++ticks % 15)) || echo "  still working after ${ticks}s" >&2
  done
) >/dev/null &
ticker=$!
trap 'kill $ticker 2>/dev/null || true' EXIT
"$@"
