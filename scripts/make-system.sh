#!/usr/bin/env bash
# Makes, in the new folder DIR, a part of the set-up that no package manager installs.
# DIR's neighbours are the prefixes that it is made from. scripts/enter.sh enters the first four.
#   debian-sid   Debian's layout: HIP 6.4, clang 21 and 23
#   sid-blas     the same with rocBLAS and hipBLAS, for the benchmark
#   opt-rocm     AMD's layout in /opt/rocm, on debian-sid: HIP 6.4 and clang 18
#   therock      TheRock's layout in /opt/therock, on debian-sid: HIP 6.4 and clang 23
#   servers      Slurm, MUNGE and nginx, as programs in bin/
# usage: scripts/make-system.sh NAME DIR
set -euo pipefail
scripts=$(cd "$(dirname "$0")" && pwd)
name=$1 dir=$2
prefixes=$(dirname "$dir")
multiarch=$(uname -m)-linux-gnu

# unpack SUITE LIST...
unpack() {
  local packages
  mapfile -t packages < <(cd "$scripts/packages" && grep -hv -e '^#' -e '^$' "${@:2}")
  "$scripts/unpack-debs.sh" "$dir" "$1" "${packages[@]}"
}

debian_sid() {
  unpack sid sid.txt "$@"
  if ! grep -qx HIP_VERSION_MAJOR=6 "$dir/usr/share/hip/version"; then
    echo "make-system: Debian's sid no longer has HIP 6; set DEBIAN_MIRROR to a snapshot of the archive that does" >&2
    exit 1
  fi
}

# rocm_tree ROOT LLVM lays out debian-sid's HIP and the clang in the prefix LLVM as all of AMD's releases are.
# Programs are hard links: clang follows a symbolic one to find where it is installed.
rocm_tree() {
  local root=$1 llvm=$2 usr=$prefixes/debian-sid/usr driver
  mkdir -p "$root"/{bin,include,lib/llvm/lib,share}
  ln -s ../debian-sid/usr "$dir/usr"
  cp -r "$usr"/include/{hip,hsa,amd_comgr} "$root/include"
  cp -al "$usr/lib/$multiarch"/lib{amdhip64,amd_comgr,hsa-runtime64}.so* "$root/lib"
  cp -r "$usr/lib/$multiarch/cmake" "$root/lib"
  cp -r "$usr/share/hip" "$root/share"
  # Debian's copy of the CMake packages lies one folder deeper than AMD's.
  sed -i -e "s|/lib/$multiarch|/lib|g" -e 's|\.\./\.\./\.\./\.\./|../../../|' "$root"/lib/cmake/*/*.cmake
  # shellcheck disable=SC2016 # CMake's variable
  sed -i '0,/^get_filename_component(\w*PREFIX "${\w*PREFIX}" PATH)$/{//d}' "$root"/lib/cmake/*/*.cmake

  cp -al "$llvm/bin" "$root/lib/llvm"
  cp -al "$llvm/lib/clang" "$root/lib/llvm/lib"
  for driver in amdclang amdclang++; do
    ln -s clang "$root/lib/llvm/bin/$driver"
    ln -s "../lib/llvm/bin/$driver" "$root/bin/$driver"
  done
  ln -s lib/llvm "$root/llvm"
}

opt_rocm() {
  local root=$dir/opt/rocm-6.4.3 clang=$prefixes/clang-18
  rocm_tree "$root" "$clang"
  ln -s rocm-6.4.3 "$dir/opt/rocm"
  cp -al "$clang"/lib/*.so* "$root/lib/llvm/lib"
  # Debian 12's are the only packaged device libraries that LLVM 18 can read.
  cp -r "/usr/lib/$multiarch/amdgcn" "$root/lib/llvm/lib/clang/18/lib"
  ln -s lib/llvm/lib/clang/18/lib/amdgcn "$root/amdgcn"

  # clang 18 cannot parse sid's C++ library, so it gets Debian 12's.
  cp -r /usr/include/c++/12 "$dir/opt/libstdc++"
  cp -r "/usr/include/$multiarch/c++/12/." "$dir/opt/libstdc++"

  # AMD's clang reads its ROCm from such a file. --sysroot and --target undo conda's defaults.
  rm -f "$root"/lib/llvm/bin/*.cfg
  printf '%s\n' '--rocm-path=<CFGDIR>/../../..' -frtlib-add-rpath --sysroot=/ "--target=$multiarch" \
    -stdlib++-isystem/opt/libstdc++ >"$root/lib/llvm/bin/rocm.cfg"
  echo @rocm.cfg | tee "$root"/lib/llvm/bin/clang{,++}.cfg >/dev/null
}

therock() {
  local root=$dir/opt/therock usr=$prefixes/debian-sid/usr
  rocm_tree "$root" "$usr/lib/llvm-23"
  cp -al "$usr/lib/llvm-21/lib/clang/21/amdgcn" "$root/lib/llvm"

  # No package has HIP 7. Its headers do without these names, which clang 22 and 23 dropped.
  sed -i -E -e 's/\b__AMDGCN_WAVEFRONT_SIZE\b/(__HIP_WAVE_SIZE)/g' -e 's/\b__ocml_(ceil|floor|rint)_f64\(/__builtin_\1(/g' \
    "$root"/include/hip/amd_detail/*.h
  cat >>"$root/include/hip/hip_version.h" <<'END'
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#define __HIP_WAVE_SIZE 32
#else
#define __HIP_WAVE_SIZE 64
#endif
END
}

servers() {
  unpack host servers.txt
  mkdir "$dir/bin"
  ln -s "usr/lib/$multiarch/slurm-wlm" "$dir/plugins"
  local program
  for program in "$dir"/usr/{bin,sbin}/*; do
    if [ ! -L "$program" ] && patchelf --print-interpreter "$program" &>/dev/null; then
      # An RPATH, unlike a RUNPATH, also serves the plugins that the program loads.
      patchelf --force-rpath --set-rpath "\$ORIGIN/../../plugins:\$ORIGIN/../lib/$multiarch:\$ORIGIN/../../lib/$multiarch" "$program"
    fi
    ln -s "..${program#"$dir"}" "$dir/bin/$(basename "$program" -wlm)"
  done
}

case $name in
debian-sid) debian_sid ;;
sid-blas) debian_sid sid-blas.txt ;;
opt-rocm) opt_rocm ;;
therock) therock ;;
servers) servers ;;
*) echo "make-system: there is no system $name" >&2 && exit 2 ;;
esac
