#!/usr/bin/env bash
# Installs what is missing of the lists in scripts/packages/. Each conda-NAME.txt
# becomes the prefix NAME, in a folder where hipbuild looks for toolchains.
set -euo pipefail

usage() {
  cat >&2 <<'END'
usage: scripts/setup.sh [--dry-run] demo|test|lint|ggml
  demo   one compiler for each vendor; an installed ROCm or CUDA serves
  test   every compiler and tool that the tests run
  lint   the linter
  ggml   the system that the benchmark builds ggml on
END
  exit 2
}

scripts=$(cd "$(dirname "$0")" && pwd)
lists=$scripts/packages
prefixes=${XDG_DATA_HOME:-$HOME/.local/share}/hipbuild/toolchains

say() { echo "setup: $*" >&2; }
have() { command -v "$1" >/dev/null; }
packages() { sed -e 's/#.*//' -e '/^[[:space:]]*$/d' "$@"; }

have_rocm() {
  local root=${ROCM_PATH:-/opt/rocm} compiler
  [ -e "$root/include/hip/hip_version.h" ] || return 1
  for compiler in bin/amdclang++ lib/llvm/bin/clang++ llvm/bin/clang++; do
    [ ! -x "$root/$compiler" ] || return 0
  done
  return 1
}

have_cuda() {
  local root
  for root in "${CUDA_PATH:-}" "${CUDA_HOME:-}" /usr/local/cuda /opt/cuda; do
    [ -z "$root" ] || [ ! -x "$root/bin/nvcc" ] || return 0
  done
  have nvcc
}

# install_debian LIST...
install_debian() {
  local package missing=() sudo=()
  if ! have dpkg-query; then
    say "this is not Debian or Ubuntu, so check yourself that you have: $(packages "$@" | xargs)"
    return
  fi
  local installed
  installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n')
  for package in $(packages "$@" | sort -u); do
    [[ $'\n'$installed$'\n' == *$'\n'"installed $package"$'\n'* ]] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0

  say "installing with apt: ${missing[*]}"
  ! $dry_run || return 0
  if [ "$(id -u)" != 0 ]; then
    have sudo || { say "run as root: apt-get install ${missing[*]}"; exit 1; }
    sudo=(sudo)
  fi
  "${sudo[@]}" apt-get update -qq || say "could not refresh apt's lists; trying with the present ones"
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# in_prefix PREFIX NAME[=VERSION]
in_prefix() {
  local version='[0-9]'
  [[ $2 != *=* ]] || version=${2#*=}
  # shellcheck disable=SC2086 # the version may be a pattern
  set -- "$1/conda-meta/${2%%=*}"-$version*.json
  [ -e "$1" ]
}

# install_conda NAME [LIST] adds to `unmet` where there is no conda client.
install_conda() {
  local prefix=$prefixes/$1 wanted spec complete=true client action=create
  mapfile -t wanted < <(packages "${2:-$lists/conda-$1.txt}")
  for spec in "${wanted[@]}"; do
    in_prefix "$prefix" "$spec" || complete=false
  done
  ! $complete || return 0

  for client in "${MAMBA_EXE:-}" micromamba mamba conda "${CONDA_EXE:-}"; do
    have "$client" || continue
    say "installing from conda-forge into $prefix: ${wanted[*]}"
    ! $dry_run || return 0
    [ ! -d "$prefix/conda-meta" ] || action=install
    "$client" "$action" -q -y -p "$prefix" --override-channels -c conda-forge "${wanted[@]}" >&2
    return
  done
  unmet+=("$1")
}

# make_system NAME FILE... makes NAME anew if it was not made from these files as they are.
make_system() {
  local dir=$prefixes/$1 recipe
  recipe=$(cat "${@:2}" | cksum)
  [ "$(cat "$dir/recipe" 2>/dev/null)" != "$recipe" ] || return 0
  say "making $dir"
  ! $dry_run || return 0
  rm -rf "$dir.new"
  "$scripts/make-system.sh" "$1" "$dir.new" >&2
  echo "$recipe" >"$dir.new/recipe"
  rm -rf "$dir"
  mv "$dir.new" "$dir"
}

dry_run=false
if [ "${1:-}" = --dry-run ]; then dry_run=true; shift; fi
[ $# = 1 ] || usage
unmet=()

case $1 in
demo)
  if have_rocm; then
    install_debian "$lists/debian-base.txt"
  else
    install_debian "$lists"/debian-{base,amd}.txt
    install_conda rocm-device-libs
  fi
  have_cuda || install_conda cuda-12
  ;;
test)
  install_debian "$lists"/debian-*.txt
  for name in tools cuda-12 cuda-13 rocm-device-libs bazel clang-18 s3; do
    install_conda "$name"
  done
  if [ ${#unmet[@]} = 0 ]; then
    make_system servers "$lists/servers.txt"
    make_system debian-sid "$lists/sid.txt"
    make_system therock "$lists/sid.txt" "$scripts/make-system.sh"
    make_system opt-rocm "$lists"/{sid,conda-clang-18}.txt "$scripts/make-system.sh"
  fi
  ;;
lint) install_conda lint ;;
ggml)
  install_conda tools
  make_system sid-blas "$lists"/sid{,-blas}.txt
  ;;
*) usage ;;
esac
have go || install_conda go "$lists/go.txt"

if [ ${#unmet[@]} -gt 0 ]; then
  say "left out for want of a conda client: ${unmet[*]}"
  say "to add that, install micromamba, mamba or conda, and run \`make $1\` again"
  # The demo makes do with AMD alone, but not without Go.
  [ "$1" = demo ] && [ "${unmet[-1]}" != go ]
fi
