#!/bin/sh
# Prints the job lists of a clang as an archive for the unit tests: record.sh clang++-22 > clang-22.txtar
set -eu
compiler=$1
TMPDIR=$(mktemp -d) && export TMPDIR && cd "$TMPDIR"
trap 'rm -r "$TMPDIR"' EXIT
: >source.hip
"$compiler" -x c -c source.hip -o input.o

record() {
	echo "-- $1 --"
	shift
	"$compiler" -### -O2 -nogpuinc -nogpulib -Qunused-arguments "$@" -o "$TMPDIR/out.o" 2>&1 | grep -E '^ "|error:' | sed -E '
		s,'"$TMPDIR"'/,WORK/,g
		s,'"$TMPDIR"',.,g
		s, "-(internal-[a-z-]*isystem|isysroot|resource-dir)" "[^"]*",,g
		s, "(-L|--sysroot=)[^"]*",,g
		s,(["=])/[^"]*/([^"/]*)",\1/tools/\2",g'
}
two="--offload-arch=gfx90a:xnack+ --offload-arch=gfx1030 -c $TMPDIR/source.hip"
link="-fgpu-rdc --hip-link -no-hip-rt -nostdlib --offload-compress --offload-arch=gfx90a $TMPDIR/input.o"
# shellcheck disable=SC2086
{
	record plain $two
	record rdc-new $two -fgpu-rdc --offload-new-driver
	record rdc-old $two -fgpu-rdc --no-offload-new-driver
	record link-new $link --offload-new-driver -mllvm -amdgpu-early-inline-all
	record link-old $link --no-offload-new-driver
	case $("$compiler" -dumpversion) in
	21.*)
		record spirv --offload-arch=amdgcnspirv --offload-arch=gfx90a -c "$TMPDIR/source.hip"
		record spirv-link -fgpu-rdc --hip-link -no-hip-rt -nostdlib --offload-arch=amdgcnspirv "$TMPDIR/input.o"
		;;
	23.*) record triple --offload-targets=amdgpu9.0a-amd-amdhsa --offload-arch=gfx90a -c "$TMPDIR/source.hip" ;;
	esac
}
