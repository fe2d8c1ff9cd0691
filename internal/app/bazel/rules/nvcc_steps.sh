#!/bin/bash
# Runs a part of the jobs that an nvcc command stands for, so that each arch can
# be an action. nvcc prints its jobs as lines for the shell.
#
#   nvcc_steps.sh PART RESULT [EARLIER...] -- [FLAG...] -- NVCC ARGS...
#
# PART is "first" (the jobs before any arch's), an arch, or "last" (fatbinary and
# the host compiler). RESULT is a tar file of what the part made or, for "last",
# the command's output. EARLIER are the results of the parts before it. FLAGs are
# added to the arch's preprocessor. Tar files, since not every Remote Execution
# server takes a folder as an output.
set -euo pipefail
shopt -s nullglob
part=$1 result=$2 earlier=() flags=()
shift 2
while [[ $1 != -- ]]; do earlier+=("$1") && shift; done
shift
while [[ $1 != -- ]]; do flags+=("$1") && shift; done
shift

work=$result.work
rm -rf "$work" && mkdir -p "$work"
trap 'rm -rf "$work"' EXIT
for archive in "${earlier[@]}"; do tar -xmf "$archive" -C "$work" --no-same-owner; done
declare -A given
for file in "$work"/*; do given[$file]=1; done
jobs=$("$@" --dryrun --keep --keep-dir "$work" 2>&1) || { echo "$jobs" >&2 && exit 1; }

# An arch's jobs start at its preprocessor, and cicc, which follows, names it.
commands=() owners=() owner=first
while IFS= read -r line; do
  [[ $line == '#$ '* ]] || continue
  line=${line#'#$ '}
  if [[ $line =~ ^[A-Za-z_][A-Za-z0-9_]*= ]]; then
    export "${line?}"
    continue
  elif [[ $owner == last || $line =~ ^[^\ ]*fatbinary ]]; then
    owner=last
  elif [[ $line =~ ^[^\ ]*nvlink.*\ --arch=(sm_[0-9a-z]+) ]]; then
    owner=${BASH_REMATCH[1]}
  elif [[ $line =~ ^[^\ ]*cicc.*\ -arch\ (compute_[0-9a-z]+) ]]; then
    owner=${BASH_REMATCH[1]}
    owners[-1]=$owner
    [[ ${#flags[@]} == 0 ]] || commands[-1]+=$(printf ' %q' "${flags[@]}")
  fi
  commands+=("$line") owners+=("$owner")
done <<<"$jobs"

ran=false
for i in "${!commands[@]}"; do
  [[ ${owners[i]} == "$part" ]] || continue
  sh -c "${commands[i]}"
  ran=true
done
$ran || { echo "nvcc has no jobs for '$part'; CUDA 12 or later is needed" >&2 && exit 1; }
[[ $part != last ]] || exit 0

# Preprocessed text is large, and no later part reads it.
for file in "$work"/*; do
  [[ $file == *.ii || -n ${given[$file]:-} ]] || echo "${file##*/}"
done | tar -cf "$result" -C "$work" --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=644 --verbatim-files-from -T -
