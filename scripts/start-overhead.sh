#!/bin/bash
# Measures what a one-file program adds to a start, against the program inside it.
# usage: start-overhead.sh ONE-FILE VENDOR-PROGRAM [ARGS...]   (ARGS should make it exit at once)
set -u
packed=$1 plain=$2 runs=301
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

measure() {
  local name=$1 start=${EPOCHREALTIME/[.,]/}
  shift
  "$@" >/dev/null 2>&1
  echo $((${EPOCHREALTIME/[.,]/} - start)) >>"$work/$name"
}

export HIPBUILD_UNPACK_DIR=$work/unpacked
for ((i = 0; i < runs; i++)); do
  rm -rf "$HIPBUILD_UNPACK_DIR"
  measure first "$packed" "$@"
  measure later "$packed" "$@"
  measure plain "$plain" "$@"
done
for name in plain later first; do
  echo "$name: median of $runs starts, $(sort -n "$work/$name" | sed -n "$((runs / 2 + 1))p") microseconds"
done
