#!/usr/bin/env bash
# Builds a project for an MI210 and an A100, or for the MI210 alone where there is no CUDA.
# usage: scripts/demo.sh HIPBUILD PROJECT
set -euo pipefail
hipbuild=$1 project=$2

gpus=mi210,a100
if ! reason=$("$hipbuild" -C "$project" plan --gpus a100 2>&1 >/dev/null); then
  gpus=mi210
  echo "demo: building for AMD alone. $reason" >&2
fi
"$hipbuild" -C "$project" build --gpus "$gpus"
"$hipbuild" verify "$project/build/release/bin/md" --gpus "$gpus"
echo "On a machine with one of these GPUs ($gpus), run $project/build/release/bin/md"
