#!/usr/bin/env bash
# Makes an archive and a .deb in dist/ for each Go architecture named.
# DIST_GOFLAGS replaces -trimpath, which makes Go compile every package anew.
set -euo pipefail
cd "$(dirname "$0")/.."
[ $# -gt 0 ] || set -- amd64 arm64
export CGO_ENABLED=0
umask 022

SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
export SOURCE_DATE_EPOCH
if tag=$(git describe --tags --match 'v[0-9]*' 2>/dev/null); then
  version=${tag#v}
  version=${version//-/+}
else
  version=0.0.0+$(date -u -d "@$SOURCE_DATE_EPOCH" +%Y%m%d%H%M%S).$(git rev-parse --short=12 HEAD)
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf dist
mkdir dist

# compile ARCH
compile() {
  [ -e "$work/$1" ] || GOOS=linux GOARCH=$1 GOFLAGS="${GOFLAGS:-} ${DIST_GOFLAGS--trimpath}" \
    go build -buildvcs=true -ldflags='-s -w' -o "$work/$1" ./cmd/hipbuild
}

# What is the same on every architecture comes from the program for this one.
host=$(go env GOHOSTARCH)
compile "$host"
share=$work/share
mkdir -p "$share"/{bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d,man/man1,doc/hipbuild}
"$work/$host" completion bash >"$share/bash-completion/completions/hipbuild"
"$work/$host" completion zsh >"$share/zsh/vendor-completions/_hipbuild"
"$work/$host" completion fish >"$share/fish/vendor_completions.d/hipbuild.fish"
"$work/$host" man | gzip -9n >"$share/man/man1/hipbuild.1.gz"
git ls-files -z README.md docs examples | xargs -0 cp --parents -t "$share/doc/hipbuild"
cp LICENSE "$share/doc/hipbuild/copyright"

for arch in "$@"; do
  compile "$arch"
  name=hipbuild-$version-linux-$arch
  mkdir -p "$work/$name/bin" "$work/deb-$arch/DEBIAN"
  cp "$work/$arch" "$work/$name/bin/hipbuild"
  cp -r "$share" "$work/$name/"
  cp -r "$work/$name" "$work/deb-$arch/usr"
  cp LICENSE "$work/$name/"
  tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -c "$name" |
    gzip -n >"dist/$name.tar.gz"

  cat >"$work/deb-$arch/DEBIAN/control" <<END
Package: hipbuild
Version: $version
Architecture: $arch
Maintainer: The hipbuild project <hipbuild@example.invalid>
Installed-Size: $(du -sk --apparent-size "$work/deb-$arch/usr" | cut -f1)
Section: devel
Priority: optional
Recommends: g++
Suggests: $(paste -sd, scripts/packages/debian-amd.txt | sed 's/,/, /g')
Description: build tool for HIP programs on AMD and NVIDIA GPUs
 Builds one HIP source tree for many GPUs, in parallel and through a cache,
 and checks that the result loads on each. It needs no GPU.
END
  dpkg-deb --root-owner-group -Zgzip --build "$work/deb-$arch" "dist/hipbuild_${version}_$arch.deb" >/dev/null
done

(cd dist && sha256sum -- * >"$work/sums" && mv "$work/sums" SHA256SUMS)
ls -1 dist/*
