#!/usr/bin/env bash
# Usage: unchanged-by.sh COMMAND...
# Fails, showing the difference, if the command changes a file that git does not ignore.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# An index of its own sees uncommitted and new files, and leaves the user's staging alone.
snapshot() (
  export GIT_INDEX_FILE=$scratch/index
  git add --all && git write-tree
)

before=$(snapshot)
"$@"
if ! git --no-pager diff --exit-code "$before" "$(snapshot)"; then
  echo "These files were out of date: commit the result of '$*'." >&2
  exit 1
fi
